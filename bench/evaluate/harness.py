"""Fitting a model on a problem, and grading its answers."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from bench.cache import cache_dir
from bench.errors import LeakError, ModelError
from bench.evaluate.beyond import LIST_LENGTH, measure_lists
from bench.evaluate.leaks.guard import LeakGuard
from bench.evaluate.metrics import PRIMARY, best_threshold, ctr_metrics, ranking_metrics
from bench.evaluate.scoring import rank_targets, score_matrix, score_pairs
from bench.kit import Context, Model
from bench.protocol.problem import EvaluationSet, Problem

_VALIDATION_SAMPLE = 4096


@dataclass(frozen=True)
class Grade:
    """A model's answers to one task's test queries, and what they are worth."""

    answers: np.ndarray
    """Ranks, or pair scores for `ctr`."""
    metrics: dict[str, float]
    validation: dict[str, float]
    score_seconds: float
    threshold: float | None = None
    beyond: dict[str, float] = field(default_factory=dict)
    user_sums: np.ndarray = field(default_factory=lambda: np.zeros(0))


def seeded_context(seed: int, task: str, validate: Callable[[], float], **fields: Any) -> Context:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - for models whose libraries use the global generator
    torch.manual_seed(seed)
    return Context(task, np.random.default_rng(seed), validate, cache_dir(), **fields)


@dataclass
class Harness:
    model: Model
    problem: Problem
    device: str = "cpu"
    progress: Callable[[float, str], None] = lambda share, text: None
    retriever: Model | None = None
    validated: Callable[[float], None] = lambda metric: None
    """Hears each value that `Context.validate` returns. It may raise, to end the fit."""
    guard: LeakGuard | None = None
    validation_seconds: float = field(default=0.0, init=False)
    _fit_seconds: float = field(default=0.0, init=False)

    def clock(self) -> float:
        """Seconds, less those that the guard has taken."""
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)
        return time.perf_counter() - (self.guard.seconds if self.guard else 0)

    def fit(self, seed: int) -> Context:
        """Fit on the training rows. Validation queries come with a log that ends before the test period."""
        began = self.clock()
        if self.retriever is not None:
            Harness(self.retriever, self.problem, self.device).fit(seed)
        sample = self.problem.selection.sample(_VALIDATION_SAMPLE)
        leaks: list[LeakError] = []

        def validate() -> float:
            start = self.clock()
            try:
                # Only before its first validation has the model seen no validation row.
                metrics = self._rank(sample, is_guarded=not self.validation_seconds, is_last=False)[1]
            except LeakError as error:
                leaks.append(error)
                raise
            except ModelError as error:
                raise ModelError(f"after epoch {len(context.epoch_spans)}, {error}") from error
            self.validation_seconds += self.clock() - start
            metric = metrics[PRIMARY[self.problem.task]]
            context.log(validation=metric)
            self.validated(metric)
            return metric

        context = seeded_context(
            seed,
            self.problem.task,
            validate,
            device=self.device,
            target_time=self.problem.split.protocol.target_time,
            retrieve=None if self.retriever is None else partial(score_matrix, self.retriever),
            progress=self.progress,
            clock=self.clock,
        )
        self.model.fit(self.problem.train, context)
        if leaks:
            raise leaks[0]  # The model's own loop caught it.
        self._fit_seconds = self.clock() - began
        return context

    def measure(self, evaluation_set: EvaluationSet) -> dict[str, float]:
        """The ranking metrics on validation queries."""
        return self._rank(evaluation_set, "validating")[1]

    def grade(self) -> dict[str, Grade]:
        """The fitted model's grade for each task that the problem includes."""
        validation = self._rank(self.problem.validation, "validating", is_last=False)[1]
        lists, start = np.empty((len(self.problem.test.queries), LIST_LENGTH), np.int32), self.clock()
        ranks, metrics = self._rank(self.problem.test, "scoring", lists)
        seconds, (beyond, user_sums) = self.clock() - start, measure_lists(lists, self.problem)
        grades = {self.problem.task: Grade(ranks, metrics, validation, seconds, beyond=beyond, user_sums=user_sums)}
        if self.problem.task == "topk":
            grades["ctr"] = self._grade_pairs()
        return grades

    def _rank(
        self,
        evaluation_set: EvaluationSet,
        stage: str = "",
        lists: np.ndarray | None = None,
        *,
        is_guarded: bool = True,
        is_last: bool = True,
    ) -> tuple[np.ndarray, dict[str, float]]:
        def report(share: float) -> None:
            if stage:
                self.progress(1, f"{stage} {share:.0%}")

        rank = partial(rank_targets, self.model, evaluation_set, report, lists)
        if self.guard and is_guarded:
            ranks = self.guard.rank(self.model, evaluation_set, rank, self._fit_seconds, is_last)
        else:
            ranks = rank()
        return ranks, ranking_metrics(self.problem.task, ranks, evaluation_set.query)

    def _grade_pairs(self) -> Grade:
        validation, test = self.problem.validation, self.problem.test
        assert validation.pairs is not None
        assert test.pairs is not None
        earlier = score_pairs(self.model, validation.queries, validation.pairs)
        threshold = best_threshold(earlier)
        start = self.clock()
        scores = score_pairs(self.model, test.queries, test.pairs)
        seconds = self.clock() - start
        if self.guard:
            self.guard.check_pairs(self.model, scores)
        metrics = ctr_metrics(scores, test.pairs.query, threshold)
        return Grade(scores, metrics, ctr_metrics(earlier, validation.pairs.query, threshold), seconds, threshold)
