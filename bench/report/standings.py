"""A leaderboard's rows, worked out from stored results. Formatting is elsewhere."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.errors import InputError, unknown_name
from bench.evaluate.metrics import PRIMARY, best_ranks, ranking_metrics
from bench.protocol.options import PROTOCOLS, TASKS
from bench.registry import find_model
from bench.registry.fingerprint import code_of
from bench.run.records import Board, Result
from bench.run.store import Store


@dataclass(frozen=True)
class Row:
    """A model with its label, at one key. Only seeds are pooled."""

    results: list[Result]
    outdated: bool
    """Whether the code has changed since."""

    @property
    def first(self) -> Result:
        return self.results[0]

    def mean(self, name: str) -> float | None:
        """Of a metric or a cost, over seeds."""
        values = self._values(name)
        return statistics.fmean(values) if values else None

    def spread(self, name: str) -> float | None:
        """The standard deviation over seeds."""
        values = self._values(name)
        return statistics.stdev(values) if len(values) > 1 else None

    def _values(self, name: str) -> list[float]:
        values = (result.metrics.get(name, getattr(result, name, None)) for result in self.results)
        return [value for value in values if value is not None]


@dataclass(frozen=True)
class Standings:
    board: Board
    rows: list[Row]
    """Best first, by the task's primary metric."""
    absent: list[Result]
    """Models that failed or were skipped."""

    @property
    def ceiling(self) -> dict[str, float]:
        """What a perfect model would score, if some targets are outside the catalogue."""
        board = self.board
        if board.reachable.all():
            return {}
        return ranking_metrics(board.task, best_ranks(board.reachable, board.query), board.query)


def make_standings(board: Board, results: Iterable[Result]) -> Standings:
    """Each model and label stands at its newest key, never at its best."""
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
        newest = max(candidates, key=lambda result: result.recorded)
        seeds = sorted((result for result in candidates if result.key == newest.key), key=lambda result: result.seed)
        rows.append(Row(seeds, _is_outdated(newest)))
    rows.sort(key=lambda row: (-(row.mean(PRIMARY[board.task]) or 0), row.first.title))
    return Standings(board, rows, list(absent.values()))


def _is_outdated(result: Result) -> bool:
    try:
        return code_of(find_model(result.source or result.model), result.retriever) != result.code
    except InputError:
        return True  # The code that made it is gone.


def standings_by_task(boards: dict[str, Board], results: list[Result]) -> list[Standings]:
    """The tables of one run."""
    by_task = {task: [result for result in results if result.task == task] for task in TASKS}
    return [make_standings(boards[task], chosen) for task, chosen in by_task.items() if chosen]


def stored_standings(store: Store, dataset: str | None, tasks: Sequence[str], protocol: str | None) -> list[Standings]:
    """The tables of all stored boards that match."""
    for task in set(tasks) - set(TASKS):
        raise unknown_name("task", task, TASKS)
    if protocol is not None and protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    boards = store.boards()
    if not boards:
        raise InputError(f"There are no results in {store.root}. Make some: python -m bench run --all --dataset demo")
    chosen = [
        board
        for board in boards
        if _is_named(board, dataset) and board.task in (tasks or TASKS) and protocol in (None, board.protocol)
    ]
    if not chosen:
        held = sorted({f"{board.dataset} {board.protocol} {board.task}" for board in boards})
        raise InputError(f"No results in {store.root} match. It has: {'; '.join(held)}.")
    chosen.sort(key=lambda board: (board.dataset, board.protocol != "strict", list(TASKS).index(board.task)))
    return [make_standings(board, store.results(board)) for board in chosen]


def _is_named(board: Board, dataset: str | None) -> bool:
    """`dataset` may be the path that was given to `run`."""
    if dataset is None:
        return True
    path = Path(dataset)
    return board.dataset.lower() in (path.resolve().name.lower(), path.stem.lower())
