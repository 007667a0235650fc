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
from bench.evaluate.significance import Tally
from bench.evaluate.tallies import tally_answers
from bench.protocol.options import PROTOCOLS, TASKS
from bench.registry.versions import is_current
from bench.run.records import Board, Result
from bench.run.store import Store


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
class Standings:
    board: Board
    rows: list[Row]
    """Best first, by the task's primary metric."""
    absent: list[Result]
    """Models that failed or were skipped."""
    _tallied: dict[tuple[Result, str], dict[str, Tally]] = field(default_factory=dict)

    @cached_property
    def metric_names(self) -> set[str]:
        return {name for row in self.rows for name in row.first.metrics | row.first.beyond}

    def only(self, names: Sequence[str]) -> "Standings":
        return replace(self, rows=[row for row in self.rows if any(map(row.answers_to, names))])

    def find(self, name: str) -> Row | None:
        """The row with this title, or else the only one of this model."""
        rows = [row for row in self.rows if row.answers_to(name)]
        rows = [row for row in rows if row.first.title == name] or [row for row in rows if not row.first.label] or rows
        if len(rows) > 1:
            raise InputError(f"{name} has several rows. Name one: {', '.join(repr(row.first.title) for row in rows)}.")
        return rows[0] if rows else None

    def tallies(self, row: Row, metric: str, part: str = "") -> list[Tally]:
        """One for each seed, on all targets or a slice; none if the metric is not kept by user there."""
        for result in row.results:
            if (result, part) not in self._tallied:
                self._tallied[result, part] = self._tally(result, part)
        return [found[metric] for result in row.results if metric in (found := self._tallied[result, part])]

    def _tally(self, result: Result, part: str) -> dict[str, Tally]:
        board = self.board
        users, user = np.unique(board.user, return_inverse=True)
        held = board.slices[board.slice_names.index(part)] if part else slice(None)
        found = tally_answers(board.task, result.answers[held], user[board.query[held]], len(users), result.threshold)
        if not part:
            kept = zip(BY_USER, result.user_sums, strict=False)
            found |= {name: Tally(*sums) for name, sums in kept if name in result.beyond}
        return found

    @cached_property
    def ceiling(self) -> dict[str, float]:
        """What a perfect model would score, if some targets are outside the catalogue."""
        board = self.board
        if board.reachable.all():
            return {}
        return ranking_metrics(board.task, best_ranks(board.reachable, board.query), board.query)


def make_standings(board: Board, results: Iterable[Result], are_current: bool = False) -> Standings:
    """Each model and label stands at its newest key, never at its best. A run's own results `are_current`."""
    by_row, absent = defaultdict(list), {}
    for result in results:
        if result.status != "ok":
            absent[result.title] = result
        elif result.board == board.id:
            by_row[result.model, result.label].append(result)
        else:
            raise InputError(f"{result.title} was scored on other queries, and cannot share a table with these.")
    rows = []
    for candidates in by_row.values():
        seeds = _newest_seeds(candidates)
        rows.append(Row(seeds, not are_current and any(_is_outdated(each, board) for each in seeds)))
    rows.sort(key=lambda row: (-(row.mean(PRIMARY[board.task]) or 0), row.first.title))
    return Standings(board, rows, list(absent.values()))


def _newest_seeds(results: list[Result]) -> list[Result]:
    """The newest result, and one for each other seed that differs in nothing else."""
    seeds: dict[int, Result] = {}
    for result in sorted(results, key=lambda each: each.recorded, reverse=True):
        if all(map(result.pools_with, seeds.values())):
            seeds.setdefault(result.seed, result)
    return [seeds[seed] for seed in sorted(seeds)]


def _is_outdated(result: Result, board: Board) -> bool:
    if result.problem != board.problem:
        return True
    return not is_current(result.source or result.model, result.retriever, result.code, result.files)


def standings_by_task(boards: dict[str, Board], results: list[Result]) -> list[Standings]:
    """The tables of one run."""
    by_task = {task: [result for result in results if result.task == task] for task in TASKS}
    return [make_standings(boards[task], chosen, are_current=True) for task, chosen in by_task.items() if chosen]


def check_names(tables: Sequence[Standings], names: Sequence[str]) -> None:
    rows = [row for each in tables for row in each.rows]
    for name in names:
        if not any(row.answers_to(name) for row in rows):
            raise unknown_name("stored row", name, {row.first.title for row in rows})


def stored_standings(
    store: Store, datasets: Sequence[str], tasks: Sequence[str], protocol: str | None
) -> list[Standings]:
    """The tables of all stored boards that match."""
    for task in set(tasks) - set(TASKS):
        raise unknown_name("task", task, TASKS)
    if protocol is not None and protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    own, shipped = (sorted(each.boards() if each else [], key=_order) for each in (store, store.beneath))
    if not own + shipped:
        raise InputError(f"There are no results in {store.root}. Make some: python -m bench run --all --dataset demo")

    def matching(boards: list[Board], name: str) -> list[Board]:
        fitting = [board for board in boards if board.task in (tasks or TASKS) and protocol in (None, board.protocol)]
        return [board for board in fitting if not name or _is_named(board, name)]

    groups = [matching(own, name) or matching(shipped, name) for name in datasets or [""]]
    if not all(groups):
        held = sorted({f"{board.dataset} {board.protocol} {board.task}" for board in own + shipped})
        raise InputError(f"No results in {store.root} match. It has: {'; '.join(held)}.")
    return [_stored(store, board) for board in dict.fromkeys(board for group in groups for board in group)]


def _stored(store: Store, board: Board) -> Standings:
    """A row of the user's own takes the place of a shipped one."""
    own = store.results(board)
    titles = {result.title for result in own}
    found = _shipped_results(store.beneath, board) if store.beneath else []
    shipped = [each for each in found if each.title not in titles]
    standings = make_standings(board, own + shipped)
    return replace(standings, rows=[replace(row, shipped=row.first.title not in titles) for row in standings.rows])


def _shipped_results(shipped: Store, board: Board) -> list[Result]:
    """Those for the board's queries, which may have come from the same rows under another name."""
    same = [each for each in shipped.boards() if each.asks_the_same_as(board)]
    results = [result for each in same for result in shipped.results(each)]
    return [replace(result, board=board.id, dataset=board.dataset) for result in results]


def _order(board: Board) -> tuple[str, bool, bool, int]:
    return board.dataset, board.protocol != "strict", board.target_time, list(TASKS).index(board.task)


def _is_named(board: Board, dataset: str) -> bool:
    """`dataset` may be the path that was given to `run`."""
    path = Path(dataset)
    return board.dataset.lower() in (path.resolve().name.lower(), path.stem.lower())
