"""A folder of stored results that later code is held to."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from bench.check.outcome import Outcome
from bench.check.reruns import choose_rows, plan_reruns
from bench.check.tables import check_tables, write_tables
from bench.check.tolerance import judge_row
from bench.data.datasets import Dataset, load_dataset
from bench.data.source import Source
from bench.errors import InputError
from bench.protocol.cases import make_problem
from bench.protocol.options import FITTED_FOR
from bench.report.captions import board_title
from bench.report.standings import Standings, stored_standings
from bench.run.boards import make_boards
from bench.run.executors import Executor
from bench.run.exhibits import portrait_of
from bench.run.records import Board, protocol_of
from bench.run.request import Request
from bench.run.runner import Run
from bench.run.shipped import shipped_store
from bench.run.store import Store


@dataclass(frozen=True)
class Scope:
    """Which stored rows to train again. By default, all that are on this data."""

    source: Source
    models: Sequence[str] = ()
    tasks: Sequence[str] = ()
    protocol: str | None = None


class Baseline:
    def __init__(self, folder: str | Path | None, executor: Executor, execute: Callable[[Run], object]) -> None:
        """`execute` carries out a run, and may show its progress."""
        self._store, self._is_shipped = shipped_store() if folder is None else Store(folder), folder is None
        self._executor, self._execute = executor, execute

    def check_tables(self) -> list[Outcome]:
        return list(check_tables(self._store, self._standings()))

    def check_models(self, scope: Scope, seeds: int) -> list[Outcome]:
        dataset = load_dataset(scope.source)
        named = self._boards_named(dataset, scope)
        if not (tables := [each for each in named if each.board.data_digest == dataset.log.digest]):
            raise InputError(
                f"The data of '{dataset.name}' ({dataset.log.digest[:8]}) differs from that of its boards in "
                f"{self._store.root} ({named[0].board.data_digest[:8]}), so nothing can be compared. Use the same "
                "file and options for reading, or store new results with --update."
            )
        rows, outcomes = choose_rows(tables, scope.models)
        moved = dict(self._moved_splits(dataset, [each.board for each in tables]))
        # Rows on a changed split answer other questions, so they are not trained.
        rows = [each for each in rows if each.standings.board.id not in moved]
        for request, members in plan_reruns(rows, scope.source, seeds):
            with self._run(request, dataset) as run:
                outcomes += [judge_row(each.standings, each.row, each.among(run.results)) for each in members]
        return [*moved.values(), *outcomes]

    def refresh(self, scope: Scope, seeds: int | None) -> list[Outcome]:
        """Replace the stored rows by new fits, by default with as many seeds as they had."""
        dataset = load_dataset(scope.source)
        rows, outcomes = choose_rows(self._boards_named(dataset, scope), scope.models)
        for request, _ in plan_reruns(rows, scope.source, seeds):
            outcomes += self.add(request, dataset)
        return outcomes

    def add(self, request: Request, dataset: Dataset | None = None) -> list[Outcome]:
        """Store the request's rows, in place of any that they had. A row is kept unless all its seeds succeed."""
        self._check_own_folder()
        with self._run(request, dataset) as run:
            unfinished = {(each.title, each.task): each for each in run.results if each.status != "ok"}
            for task, board in run.boards.items():
                results = [each for each in run.results if each.task == task and (each.title, task) not in unfinished]
                self._store.adopt(board, results, run.store)
        if self._store.boards():
            self.write_tables()
        return [
            Outcome("model", task, title, "failed" if result.status == "failed" else "not checked", result.reason)
            for (title, task), result in unfinished.items()
        ]

    def write_tables(self) -> None:
        self._check_own_folder()
        write_tables(self._store, self._standings())

    @contextmanager
    def _run(self, request: Request, dataset: Dataset | None) -> Iterator[Run]:
        """In an empty folder, so that no stored result or tuning has a say."""
        with tempfile.TemporaryDirectory() as folder:
            run = Run(request, Store(folder), self._executor, dataset=dataset)
            self._execute(run)
            yield run

    def _standings(self, tasks: Sequence[str] = (), protocol: str | None = None) -> list[Standings]:
        if not self._store.boards():
            raise InputError(f"There is no baseline in {self._store.root}. Name models, and make one with --update.")
        return stored_standings(self._store, (), tasks, protocol)

    def _boards_named(self, dataset: Dataset, scope: Scope) -> list[Standings]:
        tables = self._standings(scope.tasks, scope.protocol)
        if not (named := [each for each in tables if each.board.dataset == dataset.name]):
            held = ", ".join(dict.fromkeys(each.board.dataset for each in tables))
            raise InputError(
                f"Nothing can be compared: {self._store.root} has no board of '{dataset.name}', only of {held}."
            )
        return named

    def _moved_splits(self, dataset: Dataset, boards: list[Board]) -> Iterator[tuple[str, Outcome]]:
        """With the id of each board. Those that share a fit share a split."""
        for (protocol, task), sharing in groupby(boards, lambda each: (protocol_of(each), FITTED_FOR[each.task])):
            problem = make_problem(dataset, protocol, task)
            now, parts = make_boards(dataset, problem), portrait_of(problem)["parts"]
            for board in sharing:
                if moved := self._moved_split(board, now[board.task], parts):
                    yield board.id, moved

    def _moved_split(self, board: Board, now: Board, parts: list[list[int]]) -> Outcome | None:
        stored_parts = (self._store.portrait(board) or {}).get("parts", parts)
        if now.id == board.id and parts == stored_parts:
            return None
        was, becomes = (
            f"{' / '.join(f'{sum(part):,}' for part in sizes)} check-ins and {len(each.query):,} targets"
            for sizes, each in ((stored_parts, board), (parts, now))
        )
        detail = f"The same data now gives another split or other queries: {becomes}, where the board has {was}."
        return Outcome("split", board_title(board), "queries", "differs", detail)

    def _check_own_folder(self) -> None:
        if self._is_shipped and not (self._store.root.parent / "pyproject.toml").is_file():
            raise InputError("The installed leaderboards are not for updating. Give a folder with --baseline DIR.")
        self._store.check_writable()
