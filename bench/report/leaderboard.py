"""A leaderboard's rows, worked out from stored results. Formatting is elsewhere."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from bench.errors import InputError, unknown_name
from bench.evaluate.metric import BaseMetric, Metric, Ranks, best_ranks
from bench.evaluate.metrics import find_metric
from bench.protocol.tasks import TASKS, Task
from bench.registry import find_model
from bench.registry.versions import code_of_class, is_current
from bench.run.measuring import user_sums_of
from bench.run.records import Result, TestSet
from bench.run.runner import Run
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
        """Each seed's value of a metric or a cost."""
        if name in self.first.metrics or name in self.first.beyond:
            values = [(result.metrics | result.beyond).get(name) for result in self.results]
        else:
            values = [getattr(result, name, None) for result in self.timed]
        return [value for value in values if value is not None]

    @property
    def is_users(self) -> bool:
        """Whether it is the user's own model or system, and none of the registered ones."""
        return bool(self.first.source or self.first.from_class or self.first.external)

    @cached_property
    def paper_name(self) -> str:
        """The model's name as a paper prints it."""
        name = self.first.paper_name
        if not (name or self.is_users):
            with suppress(InputError):  # The model may be gone.
                name = find_model(self.first.model).title()
        return name or self.first.model

    @property
    def paper_title(self) -> str:
        return f"{self.paper_name} ({self.first.label})" if self.first.label else self.paper_name

    @property
    def timed(self) -> list[Result]:
        """The seeds that its costs come from: those that nothing slowed, if any, on one kind of hardware."""
        undisturbed = [result for result in self.results if not result.may_be_slowed] or self.results
        return [result for result in undisturbed if result.hardware == undisturbed[0].hardware]

    @property
    def beside_others(self) -> bool:
        return self.timed[0].may_be_slowed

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
    added_metrics: dict[str, Metric] = field(default_factory=dict)
    """Those that were asked for, besides the ones that every result of the task has."""
    _user_sums: dict[tuple[Result, str, str], UserSums | None] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return TASKS[self.test_set.task]

    @cached_property
    def metric_names(self) -> set[str]:
        return {name for row in self.rows for name in row.first.metrics | row.first.beyond}

    def metric(self, name: str) -> BaseMetric:
        return self.added_metrics.get(name) or find_metric(name)

    def with_metrics(self, metrics: Sequence[BaseMetric]) -> Leaderboard:
        """The leaderboard with these metrics too, as far as they can be computed from its stored ranks."""
        added = {each.name: each for each in metrics if isinstance(each, Metric) and each.name not in self.metric_names}
        if self.task.scores_pairs or not added:
            return self

        def measured(result: Result) -> Result:
            ranks = Ranks.of(result.ranks, self.test_set.query)
            return replace(result, metrics=result.metrics | {name: each.mean(ranks) for name, each in added.items()})

        rows = [replace(row, results=[measured(result) for result in row.results]) for row in self.rows]
        return replace(self, rows=rows, added_metrics=self.added_metrics | added)

    def only(self, names: Sequence[str]) -> Leaderboard:
        return replace(self, rows=[row for row in self.rows if any(map(row.answers_to, names))])

    def find(self, name: str) -> Row | None:
        """The row with this title, or else the only one of this model."""
        rows = [row for row in self.rows if row.answers_to(name)]
        rows = [row for row in rows if row.first.title == name] or [row for row in rows if not row.first.label] or rows
        if len(rows) > 1:
            raise InputError(f"{name} has several rows. Name one: {', '.join(repr(row.first.title) for row in rows)}.")
        return rows[0] if rows else None

    def user_sums(self, row: Row, metric: str, slice_name: str = "") -> list[UserSums]:
        """One for each seed, on all targets or a slice; none if the metric is not kept by user there."""
        test_set = self.test_set
        found = []
        chosen = test_set.slices[test_set.slice_names.index(slice_name)] if slice_name else None
        for result in row.results:
            key = (result, metric, slice_name)
            if key not in self._user_sums:
                self._user_sums[key] = user_sums_of(result, test_set, self.metric(metric), chosen)
            found.append(self._user_sums[key])
        return [each for each in found if each is not None]

    @cached_property
    def ceiling(self) -> dict[str, float]:
        """What a perfect model would score, if some targets are outside the catalogue."""
        test_set = self.test_set
        if test_set.reachable.all():
            return {}
        perfect = Ranks.of(best_ranks(test_set.reachable, test_set.query), test_set.query)
        metrics = [self.metric(name) for name in (*self.task.metrics, *self.added_metrics)]
        return {metric.name: metric.mean(perfect) for metric in metrics if isinstance(metric, Metric)}


def make_leaderboard(test_set: TestSet, results: Iterable[Result], are_current: bool = False) -> Leaderboard:
    """Each model and label stands at its newest key, never at its best. A run's own results `are_current`."""
    by_row = defaultdict(list)
    absent = {}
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
    rows.sort(key=lambda row: (-(row.mean(TASKS[test_set.task].primary) or 0), row.first.title))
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
    if result.external:
        return False
    if result.from_class:
        return result.code != code_of_class(result.fingerprint)
    return not is_current(result.source or result.model, result.retriever, result.code, result.files)


def leaderboards_of(runs: Sequence[Run]) -> list[Leaderboard]:
    """One for each run and task, with only that run's rows."""
    leaderboards = []
    for run in runs:
        for task in TASKS:
            if results := [result for result in run.results if result.task == task]:
                leaderboards.append(make_leaderboard(run.test_sets[task], results, are_current=True))
    return leaderboards


def with_metrics(leaderboards: Sequence[Leaderboard], metrics: Sequence[BaseMetric]) -> list[Leaderboard]:
    """The leaderboards that these metrics are for, with their figures.

    Metrics that some task always has, such as `acc@1`, choose that task's leaderboards. Any other goes on all.
    """
    names = {metric.name for metric in metrics}
    if names and names <= {name for each in leaderboards for name in each.metric_names}:
        leaderboards = [each for each in leaderboards if names & each.metric_names]
    return [each.with_metrics(metrics) for each in leaderboards]


def check_names(leaderboards: Sequence[Leaderboard], names: Sequence[str]) -> None:
    rows = [row for each in leaderboards for row in each.rows]
    for name in names:
        if not any(row.answers_to(name) for row in rows):
            raise unknown_name("stored row", name, {row.first.title for row in rows})
