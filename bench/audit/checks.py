"""The checks themselves. They fit the model several times, briefly, on the planted town or on the user's data."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType

import numpy as np

from bench.audit.finding import Finding
from bench.audit.tampering import TAMPERINGS, Tampering, tampered
from bench.audit.town import planted_town
from bench.data.datasets import Dataset
from bench.errors import LeakError
from bench.evaluate.harness import Harness
from bench.evaluate.leaks.copies import copy_of
from bench.evaluate.leaks.cuts import plan_cuts
from bench.evaluate.leaks.guard import LeakGuard
from bench.evaluate.leaks.order import find_swap, rank_of, singles_out
from bench.evaluate.scoring import score_in_batches, score_matrix, score_pairs
from bench.kit import Checkins, Context, Model, Queries, Settings
from bench.protocol.builtin.strict import STRICT
from bench.protocol.pairs import Pairs
from bench.protocol.problem import Problem, make_problems
from bench.protocol.protocol import Protocol
from bench.protocol.rows import TEST
from bench.protocol.tasks import NEXT, TASKS, TOPK, Task
from bench.registry.info import build_retriever, describe_error

_BATCH = 24
_LEARNING_EPOCHS = 12
_BRIEF_EPOCHS = 1
_BATCH_SIZE = 128
_MARGIN = 1.3
_TOWN_MIN_POI_CHECKINS = 2


class _FailedError(Exception):
    """A check has failed. The message says what differed."""


def audit(
    model: Model,
    dataset: Dataset | None = None,
    modules: Callable[[], list[ModuleType]] = list,
    protocol: Protocol | None = None,
) -> Iterator[Finding]:
    """Check an unfitted model on the tasks that it declares. `modules` are its own, for the leak guard."""
    fits = dict.fromkeys(TASKS[task].fitted_for for task in model.tasks)
    for task, target_time in ((NEXT, False), (NEXT, True), (TOPK, False)):
        if task.name not in fits:
            continue
        checks = _Checks(model, task, replace(protocol or STRICT, target_time=target_time), dataset, modules)
        setting = f"{task.name}, target time known" if target_time else task.name
        checks.problem  # noqa: B018 - Data that cannot be split is an error of the input, and no fault of the model.
        # The guard goes first, while no variable of the model's modules holds anything of a later row.
        with copy_of(model, modules(), "cpu"):
            guarded = _finding("passes the leak guard", setting, checks.passes_guard)
        with copy_of(model, modules(), "cpu"):
            answered = _finding("fits, and answers every query", setting, checks.answers)
            yield answered
            if answered.passed:
                yield guarded
                yield from (_finding(check, setting, perform) for check, perform in checks.checks().items())


def _finding(check: str, setting: str, perform: Callable[[], None]) -> Finding:
    try:
        perform()
    except _FailedError as failure:
        return Finding(check, setting, False, str(failure))
    except LeakError as leak:
        return Finding(check, setting, False, f"The guard stopped it: {leak}", leak.trace)
    except Exception as error:
        return Finding(check, setting, False, f"It raised {describe_error(error)}", traceback.format_exc())
    return Finding(check, setting, True)


@dataclass
class _Checks:
    """The checks of one task. Each raises if it fails."""

    model: Model
    task: Task
    protocol: Protocol
    dataset: Dataset | None
    modules: Callable[[], list[ModuleType]]

    def checks(self) -> dict[str, Callable[[], None]]:
        """Those that follow once the model is known to fit and answer."""
        checks: dict[str, Callable[[], None]] = {}
        if self.task.name == TASKS[self.model.tasks[0]].fitted_for and not self.protocol.target_time:
            checks["learns a planted pattern"] = self.learns
        checks["does not depend on the batch"] = self.ignores_batch
        if self.task.asks_for_new_pois:
            checks["scores pairs as it ranks them"] = self.pairs_agree
        else:
            checks |= {each.check: partial(self.ignores, each) for each in TAMPERINGS}
        if not self.protocol.target_time:
            checks["repeats with its seed, whatever the test rows hold"] = self.repeats
        return checks

    @cached_property
    def problem(self) -> Problem:
        if self.dataset is None:
            return self._town(self.protocol)
        return make_problems(self.dataset, self.protocol, self.task.name)[-1]

    @cached_property
    def fitted(self) -> Model:
        return self._fit(self.problem, _BRIEF_EPOCHS).model

    def answers(self) -> None:
        Harness(self.fitted, self.problem).predict()

    def learns(self) -> None:
        """The bar is set for the default protocol, whichever the other checks use."""
        metric = self.task.primary
        personal = self.model.personalised
        town = self._town(STRICT)
        reference = Harness(_Reference(personal), town)
        reference.fit(0)
        bar = reference.measure(town.test)[metric]
        # A few epochs usually do. A slow learner gets all its own before it is failed.
        for epochs in (_LEARNING_EPOCHS, max(getattr(self.model.settings, "epochs", 0), _LEARNING_EPOCHS)):
            reached = self._fit(town, epochs).measure(town.test)[metric]
            if reached >= _MARGIN * bar:
                return
        raise _FailedError(
            f"In a town where everyone keeps to one neighbourhood, its {metric} is {reached:.3f}. It should be "
            f"{_MARGIN} times the {bar:.3f} of {'the most visited places' if personal else 'guessing'}."
        )

    def passes_guard(self) -> None:
        """It takes a fit of its own, since the guard needs a model that has seen no later row."""
        self._fit(self.problem, _BRIEF_EPOCHS, LeakGuard(self.problem, self.modules)).predict()

    def ignores_batch(self) -> None:
        queries = self.problem.test.sample(_BATCH).queries
        alone = np.concatenate([score_in_batches(self.fitted, queries[at : at + 1]) for at in range(len(queries))])
        shuffled = np.random.default_rng(0).permutation(len(queries))
        for size, order in ((7, np.arange(len(queries))), (len(queries), shuffled)):
            batches = (queries[order[at : at + size]] for at in range(0, len(order), size))
            together = np.concatenate([score_in_batches(self.fitted, batch) for batch in batches])
            if change := self._reordering(alone[order], together):
                raise _FailedError(f"Between being scored alone and in a batch of {size}, {change}.")

    def ignores(self, tampering: Tampering) -> None:
        """The queries are the awkward ones at which the guard cuts the log."""
        evaluation_set = self.problem.test
        chosen = [
            cut.queries[0] for cut in plan_cuts(evaluation_set, self.problem.split.first_row(TEST))[: _BATCH // 2]
        ]
        queries = [evaluation_set.queries[at : at + 1] for at in chosen]
        real = np.concatenate([score_in_batches(self.fitted, query) for query in queries])
        altered = np.concatenate([score_in_batches(self.fitted, tampered(query, tampering)) for query in queries])
        if change := self._reordering(real, altered, evaluation_set.poi[chosen]):
            raise _FailedError(f"Its answers changed when {tampering.change}: {change}.")

    def pairs_agree(self) -> None:
        """A re-ranker scores only its short list, so the two orders must agree on its top three."""
        queries = self.problem.test.sample(1 if self.model.retriever() else _BATCH).queries
        ranked = score_in_batches(self.fitted, queries)
        places = [0, 1, 2] if self.model.retriever() else np.linspace(0, ranked.shape[1] - 1, 16).astype(int)
        poi = np.argsort(-ranked, axis=1, kind="stable")[:, places]
        as_pairs = score_pairs(self.fitted, queries, Pairs(np.arange(len(queries)), poi))
        if find_swap(np.nan_to_num(np.take_along_axis(ranked, poi, axis=1)).ravel(), as_pairs.ravel()):
            raise _FailedError("`score_pairs` puts some pairs in another order than `score` does.")

    def repeats(self) -> None:
        """In the town, the second fit is made beside noise for test rows, if the protocol does not look at those."""
        split, again = self.problem.split, self.problem
        if self.dataset is None and self.protocol.follows_from_checkins and not split.looks_ahead:
            again = self._town(self.protocol, noisy_after=split.test_start)
        queries = self.problem.validation.sample(_BATCH).queries
        first = score_in_batches(self.fitted, queries)
        if change := self._reordering(first, score_matrix(self._fit(again, _BRIEF_EPOCHS).model, queries)):
            raise _FailedError(
                f"Between two fits with the same seed and training rows, {change}. Draw random numbers from "
                "`context.rng` or torch's own generator, and none while scoring."
            )

    def _reordering(self, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None = None) -> str:
        """In words, how many queries put their candidates in another order, and one example; or nothing."""
        moves = []
        for at, (one, other) in enumerate(zip(before, after, strict=True)):
            target = len(one) if targets is None else int(targets[at])
            if swap := find_swap(one, other):
                moved = next((poi for poi in swap if rank_of(one, poi) != rank_of(other, poi)), swap[0])
                moves.append((moved, rank_of(one, moved), rank_of(other, moved)))
            elif (
                target < len(one) and rank_of(one, target) < rank_of(other, target) and singles_out(one, other, target)
            ):
                moves.append((target, rank_of(one, target), rank_of(other, target)))
        if not moves:
            return ""
        poi, was, becomes = moves[0]
        return (
            f"{len(moves)} of {len(before)} queries ordered their candidates otherwise. In the first, "
            f"POI {self.problem.split.log.vocabulary.poi_ids[poi]} went from rank {was:,} to {becomes:,}"
        )

    def _town(self, protocol: Protocol, noisy_after: int | None = None) -> Problem:
        protocol = protocol.with_options(min_poi_checkins=_TOWN_MIN_POI_CHECKINS)
        return make_problems(planted_town(noisy_after), protocol, self.task.name)[-1]

    def _fit(self, problem: Problem, epochs: int, guard: LeakGuard | None = None) -> Harness:
        """Its `epochs`, and in the town its `batch_size`, are scaled down if it has them."""
        settings = self.model.settings
        sized = {"epochs": epochs}
        if self.dataset is None or problem is not self.problem:
            sized["batch_size"] = min(getattr(settings, "batch_size", 1), _BATCH_SIZE)
        known = type(settings).model_fields
        model = type(self.model)(settings.model_copy(update={key: sized[key] for key in sized if key in known}))
        harness = Harness(model, problem, retriever=build_retriever(model), guard=guard)
        harness.fit(0)
        return harness


class _Reference(Model):
    """The best that can be done without telling users apart; or guessing."""

    def __init__(self, informed: bool) -> None:
        super().__init__(Settings())
        self._informed = informed

    def fit(self, train: Checkins, context: Context) -> None:
        self._scores = train.popularity * self._informed

    def score(self, queries: Queries) -> np.ndarray:
        return np.tile(self._scores, (len(queries), 1))
