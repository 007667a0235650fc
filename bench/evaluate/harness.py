"""Fitting a model on a problem, and asking it for its predictions."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from bench.cache import cache_dir
from bench.errors import LeakError, ModelError
from bench.evaluate.evaluation import ranking_metrics
from bench.evaluate.leaks.guard import LeakGuard
from bench.evaluate.metrics.lists import LIST_LENGTH
from bench.evaluate.predictions import Predictions, Rankings
from bench.evaluate.scoring import rank_targets, score_matrix, score_pairs
from bench.kit import Context, Model
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.problem import Problem

_VALIDATION_SAMPLE = 4096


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
    """It hears each value that `Context.validate` returns. It may raise, to end the fit."""
    guard: LeakGuard | None = None
    has_had_enough: Callable[[], bool] = lambda: False
    validation_seconds: float = field(default=0.0, init=False)
    _fit_seconds: float = field(default=0.0, init=False)

    def clock(self) -> float:
        """Seconds, less those that the guard has taken."""
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)
        return time.perf_counter() - (self.guard.seconds if self.guard else 0)

    def fit(self, seed: int) -> Context:
        """Fit on the training rows. Validation queries come with a log that has no test row."""
        began = self.clock()
        task = self.problem.task
        if self.retriever is not None:
            Harness(self.retriever, self.problem, self.device).fit(seed)
        sample = self.problem.selection.sample(_VALIDATION_SAMPLE)
        leaks: list[LeakError] = []

        def validate() -> float:
            start = self.clock()
            try:
                # Only before its first validation has the model seen no validation row.
                ranks = self._rank(sample, is_guarded=not self.validation_seconds, is_last=False).ranks
            except LeakError as error:
                leaks.append(error)
                raise
            except ModelError as error:
                raise ModelError(f"after epoch {len(context.epoch_spans)}, {error}") from error
            metric = ranking_metrics(task, ranks, sample.query)[task.primary]
            self.validation_seconds += self.clock() - start
            context.log(validation=metric)
            self.validated(metric)
            return metric

        context = seeded_context(
            seed,
            task.name,
            validate,
            device=self.device,
            target_time=self.problem.split.protocol.target_time,
            retrieve=None if self.retriever is None else partial(score_matrix, self.retriever),
            progress=self.progress,
            clock=self.clock,
            has_had_enough=self.has_had_enough,
        )
        self.model.fit(self.problem.train, context)
        if leaks:
            raise leaks[0]  # The model's own loop caught it.
        self._fit_seconds = self.clock() - began
        return context

    def measure(self, evaluation_set: EvaluationSet) -> dict[str, float]:
        """The ranking metrics on validation queries."""
        ranks = self._rank(evaluation_set, "validating").ranks
        return ranking_metrics(self.problem.task, ranks, evaluation_set.query)

    def predict(self, top: int = LIST_LENGTH) -> Predictions:
        """The fitted model's answers to the validation and test queries, with the `top` best of each test query."""
        validation = self._rank(self.problem.validation, "validating", is_last=False)
        start = self.clock()
        test = self._rank(self.problem.test, "scoring", top=max(min(top, self.problem.train.n_pois), LIST_LENGTH))
        predictions = Predictions(test, validation, ranking_seconds=self.clock() - start)
        if self.problem.test.pairs is None:
            return predictions

        validation_pairs = self._score_pairs(self.problem.validation, "validating pairs")
        start = self.clock()
        test_pairs = self._score_pairs(self.problem.test, "scoring pairs")
        seconds = self.clock() - start
        if self.guard:
            self.guard.check_pairs(self.model, test_pairs)
        return replace(predictions, test_pairs=test_pairs, validation_pairs=validation_pairs, pair_seconds=seconds)

    def _rank(
        self,
        evaluation_set: EvaluationSet,
        stage: str = "",
        *,
        top: int = 0,
        is_guarded: bool = True,
        is_last: bool = True,
    ) -> Rankings:
        rank = partial(rank_targets, self.model, evaluation_set, partial(self._report, stage), top)
        if self.guard and is_guarded:
            return self.guard.rank(self.model, evaluation_set, rank, self._fit_seconds, is_last)
        return rank()

    def _score_pairs(self, evaluation_set: EvaluationSet, stage: str) -> np.ndarray:
        assert evaluation_set.pairs is not None
        return score_pairs(self.model, evaluation_set.queries, evaluation_set.pairs, partial(self._report, stage))

    def _report(self, stage: str, share: float) -> None:
        if stage:
            self.progress(1, f"{stage} {share:.0%}")
