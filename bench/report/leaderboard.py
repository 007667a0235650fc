"""A leaderboard's rows, worked out from stored results. Formatting is elsewhere."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.errors import InputError, unknown_name
from bench.evaluate.beyond import BY_USER
from bench.evaluate.metrics import PRIMARY, best_ranks, ranking_metrics
from bench.evaluate.tallies import tally_answers
from bench.protocol.options import PROTOCOLS, TASKS
from bench.registry.versions import is_current
from bench.run.records import Result, TestSet
from bench.run.store import Store
from bench.stats.users import UserSums


@dataclass(frozen=True)
class Row:
    """A model with its label, at one key. Only seeds are pooled."""

    results: list[Result]
    outdated: bool
    """Whether the model, the harness or the problem has changed since."""
    shipped: bool = False

    @property
    def first(self) -> Result:
        return self.results[0]

    def mean(self, name: str) -> float | None:
        """Of a metric or a cost, over seeds."""
        values = self.values(name)
        return statistics.fmean(values) if values else None

    def spread(self, name: str) -> float | None:
        """The standard deviation over seeds."""
        values = self.values(name)
        return statistics.stdev(values) if len(values) > 1 else None

    def values(self, name: str) -> list[float]:
        if hasattr(self.first, name):
            values = (getattr(result, name) for result in self.timed)
        else:
            values = ((result.metrics | result.beyond).get(name) for result in self.results)
        return [value for value in values if value is not None]

    @property
    def timed(self) -> list[Result]:
        """The seeds that its costs come from: those that ran alone, if any did, and on one kind of hardware."""
        undisturbed = [result for result in self.results if not result.beside_others] or self.results
        return [result for result in undisturbed if result.hardware == undisturbed[0].hardware]

    @property
    def beside_others(self) -> bool:
        return self.timed[0].beside_others

    def answers_to(self, name: str) -> bool:
        """`name` is its title, its model, or the file that was given to `run`."""
        return name == self.first.title or Path(name).name.removesuffix(".py").lower() == self.first.model.lower()


@dataclass(frozen=True)
class Leaderboard:
    test_set: TestSet
    rows: list[Row]
    """Best first, by the task's primary metric."""
    absent: list[Result]
    """Models that failed or were skipped."""
    _tallied: dict[tuple[Result, str], dict[str, UserSums]] = field(default_factory=dict)

    @cached_property
    def metric_names(self) -> set[str]:
        return {name for row in self.rows for name in row.first.metrics | row.first.beyond}

    def only(self, names: Sequence[str]) -> "Leaderboard":
        return replace(self, rows=[row for row in self.rows if any(map(row.answers_to, names))])

    def find(self, name: str) -> Row | None:
        """The row with this title, or else the only one of this model."""
        rows = [row for row in self.rows if row.answers_to(name)]
        rows = [row for row in rows if row.first.title == name] or [row for row in rows if not row.first.label] or rows
        if len(rows) > 1:
            raise InputError(f"{name} has several rows. Name one: {', '.join(repr(row.first.title) for row in rows)}.")
        return rows[0] if rows else None

    def tallies(self, row: Row, metric: str, part: str = "") -> list[UserSums]:
        """One for each seed, on all targets or a slice; none if the metric is not kept by user there."""
        for result in row.results:
            if (result, part) not in self._tallied:
                self._tallied[result, part] = self._tally(result, part)
        return [found[metric] for result in row.results if metric in (found := self._tallied[result, part])]

    def _tally(self, result: Result, part: str) -> dict[str, UserSums]:
        test_set = self.test_set
        users, user = np.unique(test_set.user, return_inverse=True)
        held = test_set.slices[test_set.slice_names.index(part)] if part else slice(None)
        found = tally_answers(
            test_set.task, result.answers[held], user[test_set.query[held]], len(users), result.threshold
        )
        if not part:
            kept = zip(BY_USER, result.user_sums, strict=False)
            found |= {name: UserSums(*sums) for name, sums in kept if name in result.beyond}
        return found

    @cached_property
    def ceiling(self) -> dict[str, float]:
        """What a perfect model would score, if some targets are outside the catalogue."""
        test_set = self.test_set
        if test_set.reachable.all():
            return {}
        return ranking_metrics(test_set.task, best_ranks(test_set.reachable, test_set.query), test_set.query)


def make_leaderboard(test_set: TestSet, results: Iterable[Result], are_current: bool = False) -> Leaderboard:
    """Each model and label stands at its newest key, never at its best. A run's own results `are_current`."""
    by_row, absent = defaultdict(list), {}
    for result in results:
        if result.status != "ok":
            absent[result.title] = result
        elif result.board == test_set.id:
            by_row[result.model, result.label].append(result)
        else:
            raise InputError(f"{result.title} was scored on other queries, and cannot share a table with these.")
    rows = []
    for candidates in by_row.values():
        seeds = _newest_seeds(candidates)
        rows.append(Row(seeds, not are_current and any(_is_outdated(each, test_set) for each in seeds)))
    rows.sort(key=lambda row: (-(row.mean(PRIMARY[test_set.task]) or 0), row.first.title))
    return Leaderboard(test_set, rows, list(absent.values()))


def _newest_seeds(results: list[Result]) -> list[Result]:
    """The newest result, and one for each other seed that differs in nothing else."""
    seeds: dict[int, Result] = {}
    for result in sorted(results, key=lambda each: each.recorded, reverse=True):
        if all(map(result.pools_with, seeds.values())):
            seeds.setdefault(result.seed, result)
    return [seeds[seed] for seed in sorted(seeds)]


def _is_outdated(result: Result, test_set: TestSet) -> bool:
    if result.problem != test_set.problem:
        return True
    return not is_current(result.source or result.model, result.retriever, result.code, result.files)


def leaderboards_by_task(test_sets: dict[str, TestSet], results: list[Result]) -> list[Leaderboard]:
    """The tables of one run."""
    by_task = {task: [result for result in results if result.task == task] for task in TASKS}
    return [make_leaderboard(test_sets[task], chosen, are_current=True) for task, chosen in by_task.items() if chosen]


def check_names(leaderboards: Sequence[Leaderboard], names: Sequence[str]) -> None:
    rows = [row for each in leaderboards for row in each.rows]
    for name in names:
        if not any(row.answers_to(name) for row in rows):
            raise unknown_name("stored row", name, {row.first.title for row in rows})


def stored_leaderboards(
    store: Store, datasets: Sequence[str], tasks: Sequence[str], protocol: str | None
) -> list[Leaderboard]:
    """The tables of all stored boards that match."""
    for task in set(tasks) - set(TASKS):
        raise unknown_name("task", task, TASKS)
    if protocol is not None and protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    own, shipped = (sorted(each.test_sets() if each else [], key=_order) for each in (store, store.beneath))
    if not own + shipped:
        raise InputError(f"There are no results in {store.root}. Make some: python -m bench run --all --dataset demo")

    def matching(test_sets: list[TestSet], name: str) -> list[TestSet]:
        fitting = [
            test_set
            for test_set in test_sets
            if test_set.task in (tasks or TASKS) and protocol in (None, test_set.protocol)
        ]
        return [test_set for test_set in fitting if not name or _is_named(test_set, name)]

    groups = [matching(own, name) or matching(shipped, name) for name in datasets or [""]]
    if not all(groups):
        held = sorted({f"{test_set.dataset} {test_set.protocol} {test_set.task}" for test_set in own + shipped})
        raise InputError(f"No results in {store.root} match. It has: {'; '.join(held)}.")
    return [_stored(store, test_set) for test_set in dict.fromkeys(test_set for group in groups for test_set in group)]


def _stored(store: Store, test_set: TestSet) -> Leaderboard:
    """A row of the user's own takes the place of a shipped one."""
    own = store.results(test_set)
    titles = {result.title for result in own}
    found = _shipped_results(store.beneath, test_set) if store.beneath else []
    shipped = [each for each in found if each.title not in titles]
    leaderboard = make_leaderboard(test_set, own + shipped)
    return replace(leaderboard, rows=[replace(row, shipped=row.first.title not in titles) for row in leaderboard.rows])


def _shipped_results(shipped: Store, test_set: TestSet) -> list[Result]:
    """Those for the board's queries, which may have come from the same rows under another name."""
    same = [each for each in shipped.test_sets() if each.asks_the_same_as(test_set)]
    results = [result for each in same for result in shipped.results(each)]
    return [replace(result, board=test_set.id, dataset=test_set.dataset) for result in results]


def _order(test_set: TestSet) -> tuple[str, bool, bool, int]:
    return test_set.dataset, test_set.protocol != "strict", test_set.target_time, list(TASKS).index(test_set.task)


def _is_named(test_set: TestSet, dataset: str) -> bool:
    """`dataset` may be the path that was given to `run`."""
    path = Path(dataset)
    return test_set.dataset.lower() in (path.resolve().name.lower(), path.stem.lower())
