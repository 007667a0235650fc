"""Asking a model real queries with and without the rows that they may not see, and comparing its answers."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from bench.errors import LeakError, ModelError
from bench.evaluate.leaks.copies import copy_of
from bench.evaluate.leaks.cuts import Cut, plan_cuts
from bench.evaluate.leaks.evidence import BATCH_ROUNDING, Evidence, Probe
from bench.evaluate.leaks.order import find_swap
from bench.evaluate.predictions import Rankings
from bench.evaluate.scoring import score_in_batches, score_pairs
from bench.kit import Model, Queries
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.pairs import Pairs
from bench.protocol.problem import Problem
from bench.protocol.rows import TEST, VALIDATION

_SHARE_OF_FIT, _LEAST_SECONDS = 0.01, 0.3
"""How long the cuts of one period may take before those that are not required are left out."""
_EARLY_CUTS = 2
_PAIRS = 64


@dataclass
class LeakGuard:
    """It raises `LeakError` for a model whose answers depend on what lies past a query's cut-off."""

    problem: Problem
    modules: Callable[[], list[ModuleType]] = list
    """The model's own modules, in whose variables it may keep what it has seen."""
    device: str = "cpu"
    aside: Callable[[], AbstractContextManager[object]] = nullcontext
    """It wraps the guard's own work, whose memory is not the model's."""
    seconds: float = 0.0
    """The time that the guard has taken so far."""

    def rank(
        self,
        model: Model,
        evaluation_set: EvaluationSet,
        rank: Callable[[], Rankings],
        fit_seconds: float,
        is_last: bool,
    ) -> Rankings:
        """What `rank` returns, if the model passes. It must not yet have seen the evaluation set's period.

        The last check of a job covers every awkward kind of query. The earlier ones are for a model that keeps what it
        first sees, and a few cuts do for that.
        """
        if self.problem.task.asks_for_new_pois:
            return rank()  # The other tasks' queries come with the training rows alone.
        evidence = Evidence(self.problem, evaluation_set, TEST if evaluation_set is self.problem.test else VALIDATION)
        with self._working():
            cuts = plan_cuts(evaluation_set, self.problem.split.first_row(evidence.part))
            required = [cut for cut in cuts if cut.is_first_of_its_kind] if is_last else cuts[:_EARLY_CUTS]
            allowed_seconds = max(_SHARE_OF_FIT * fit_seconds, _LEAST_SECONDS)
            probes, is_random = self._probe(model, evidence, cuts, len(required), allowed_seconds)
            evidence.compare_logs(probes)
        rankings = rank()
        evidence.compare_with_run(probes, rankings.ranks, is_random)
        return rankings

    def check_pairs(self, model: Model, scores: np.ndarray) -> None:
        """Score some pairs of `ctr` again, each without the others of its user, which could give its label away."""
        evaluation_set = self.problem.test
        assert evaluation_set.pairs is not None
        firsts = np.unique(evaluation_set.pairs.query, return_index=True)[1]
        chosen = firsts[:: len(firsts) // _PAIRS + 1]
        queries = evaluation_set.queries[evaluation_set.pairs.query[chosen]]
        poi = evaluation_set.pairs.poi[chosen]
        with self._working(), self._copy(model) as twin:

            def score(column: int) -> np.ndarray:
                return score_pairs(twin, queries, Pairs(np.arange(len(chosen)), poi[:, [column]]))[:, 0]

            alone = np.column_stack([score(column) for column in range(poi.shape[1])])
            if find_swap(alone[:, 0], score(0)):
                return  # It scores at random, so two answers need not agree.
        drawn = poi >= 0
        if swap := find_swap(scores[chosen][drawn], alone[drawn], BATCH_ROUNDING):
            pair, column = np.nonzero(drawn)
            found = [(queries.user[pair[at]], poi[pair[at], column[at]]) for at in swap]
            raise Evidence(self.problem, evaluation_set, TEST).swapped_pairs(*found)

    def _probe(
        self, model: Model, evidence: Evidence, cuts: list[Cut], required: int, allowed_seconds: float
    ) -> tuple[list[Probe], bool]:
        """Each cut's scores with and without the later rows, and whether the model scores at random."""
        queries = evidence.evaluation_set.queries
        start = time.perf_counter()
        without_future: dict[Cut, np.ndarray] = {}
        for cut in cuts:
            if len(without_future) < required or time.perf_counter() - start < allowed_seconds:
                without_future[cut] = self._score_cut(model, evidence, cut)
        with self._copy(model) as twin:
            with_future = {cut: score_in_batches(twin, queries[cut.queries]) for cut in without_future}
            is_random = _differ(with_future[cuts[0]], score_in_batches(twin, queries[cuts[0].queries]))
        if is_random:
            # Each fresh copy draws the same numbers as the one that scored the cut log.
            with_future = {cut: self._score(model, queries[cut.queries]) for cut in without_future}
            if _differ(with_future[cuts[0]], self._score(model, queries[cuts[0].queries])):
                raise ModelError(
                    "it gives other scores each time that it is asked, so it cannot be checked for leaks. "
                    "Draw random numbers from `context.rng` or from torch's own generator."
                )
        return [Probe(cut, scores, with_future[cut]) for cut, scores in without_future.items()], is_random

    def _score_cut(self, model: Model, evidence: Evidence, cut: Cut) -> np.ndarray:
        queries = evidence.evaluation_set.queries[cut.queries]
        shortened = replace(queries, log=queries.log.head(cut.row))
        try:
            return self._score(model, shortened)
        except Exception as error:
            fault = error
            trace = traceback.format_exc()
        self._score(model, queries)  # A model that fails on the whole log too has a fault of another kind.
        culprit = next((at for at in range(len(queries)) if self._fails(model, shortened[at : at + 1])), 0)
        raise LeakError(evidence.raised(cut, culprit, fault), trace)

    def _fails(self, model: Model, queries: Queries) -> bool:
        try:
            self._score(model, queries)
        except Exception:
            return True
        return False

    def _score(self, model: Model, queries: Queries) -> np.ndarray:
        with self._copy(model) as twin:
            return score_in_batches(twin, queries)

    def _copy(self, model: Model) -> AbstractContextManager[Model]:
        return copy_of(model, self.modules(), self.device)

    @contextmanager
    def _working(self) -> Iterator[None]:
        start = time.perf_counter()
        with self.aside():
            yield
        self.seconds += time.perf_counter() - start


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two answers to the same question differ by more than a device's own rounding."""
    return any(find_swap(*rows, tolerance=1e-5) for rows in zip(one, other, strict=True))
