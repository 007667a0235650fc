"""A folder of stored results that later code is held to."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from bench.check.outcome import Outcome
from bench.check.reruns import choose_rows, plan_reruns, protocol_for
from bench.check.tables import check_tables, write_tables
from bench.check.tolerance import judge_row
from bench.data.datasets import Dataset, load_dataset
from bench.data.source import Source
from bench.errors import InputError
from bench.protocol.problem import make_problems
from bench.protocol.registry import ProtocolLike
from bench.protocol.tasks import TASKS
from bench.report.captions import title_of
from bench.report.leaderboard import Leaderboard
from bench.report.stored import stored_leaderboards
from bench.run.executors import Executor
from bench.run.exhibits import dataset_statistics_of
from bench.run.records import TestSet, protocol_of
from bench.run.request import Request
from bench.run.runner import Run
from bench.run.shipped import shipped_store
from bench.run.store import Store
from bench.run.test_sets import make_test_sets


@dataclass(frozen=True)
class Scope:
    """Which stored rows to train again. By default, all that are on this data."""

    source: Source
    models: Sequence[str] = ()
    tasks: Sequence[str] = ()
    protocol: ProtocolLike | None = None


class Baseline:
    def __init__(self, folder: str | Path | None, executor: Executor, execute: Callable[[Run], object]) -> None:
        """`execute` carries out a run, and may show its progress."""
        self._store = shipped_store() if folder is None else Store(folder)
        self._is_shipped = folder is None
        self._executor, self._execute = executor, execute

    def check_tables(self) -> list[Outcome]:
        return list(check_tables(self._store, self._leaderboards()))

    def check_models(self, scope: Scope, seeds: int) -> list[Outcome]:
        dataset = load_dataset(scope.source)
        named = self._test_sets_named(dataset, scope)
        if not (leaderboards := [each for each in named if each.test_set.data_digest == dataset.log.digest]):
            raise InputError(
                f"The data of '{dataset.name}' ({dataset.log.digest[:8]}) differs from that of its boards in "
                f"{self._store.root} ({named[0].test_set.data_digest[:8]}), so nothing can be compared. Use the same "
                "file and options for reading, or store new results with --update."
            )
        leaderboards, unknown = _with_known_protocols(leaderboards, scope)
        rows, outcomes = choose_rows(leaderboards, scope.models)
        moved = dict(self._moved_splits(dataset, [each.test_set for each in leaderboards], scope))
        # Rows on a changed split answer other questions, so they are not trained.
        rows = [each for each in rows if each.leaderboard.test_set.id not in moved]
        for request, members in plan_reruns(rows, scope.source, scope.protocol, seeds):
            with self._run(request, dataset) as run:
                outcomes += [judge_row(each.leaderboard, each.row, each.among(run.results)) for each in members]
        return [*moved.values(), *unknown, *outcomes]

    def refresh(self, scope: Scope, seeds: int | None) -> list[Outcome]:
        """Replace the stored rows by new fits, by default with as many seeds as they had."""
        dataset = load_dataset(scope.source)
        leaderboards, outcomes = _with_known_protocols(self._test_sets_named(dataset, scope), scope)
        rows, left_out = choose_rows(leaderboards, scope.models)
        outcomes += left_out
        for request, _ in plan_reruns(rows, scope.source, scope.protocol, seeds):
            outcomes += self.add(request, dataset)
        return outcomes

    def add(self, request: Request, dataset: Dataset | None = None) -> list[Outcome]:
        """Store the request's rows, in place of any that they had. A row is kept unless all its seeds succeed."""
        self._check_own_folder()
        with self._run(request, dataset) as run:
            unfinished = {(each.title, each.task): each for each in run.results if each.status != "ok"}
            for task, test_set in run.test_sets.items():
                results = [each for each in run.results if each.task == task and (each.title, task) not in unfinished]
                self._store.adopt(test_set, results, run.store)
        if self._store.test_sets():
            self.write_tables()
        return [
            Outcome("model", task, title, "failed" if result.status == "failed" else "not checked", result.reason)
            for (title, task), result in unfinished.items()
        ]

    def write_tables(self) -> None:
        self._check_own_folder()
        write_tables(self._store, self._leaderboards())

    @contextmanager
    def _run(self, request: Request, dataset: Dataset | None) -> Iterator[Run]:
        """In an empty folder, so that no stored result or tuning has a say."""
        with tempfile.TemporaryDirectory() as folder:
            run = Run(request, Store(folder), self._executor, dataset=dataset)
            self._execute(run)
            yield run

    def _leaderboards(self, tasks: Sequence[str] = (), protocol: ProtocolLike | None = None) -> list[Leaderboard]:
        if not self._store.test_sets():
            raise InputError(f"There is no baseline in {self._store.root}. Name models, and make one with --update.")
        return stored_leaderboards(self._store, (), tasks, protocol)

    def _test_sets_named(self, dataset: Dataset, scope: Scope) -> list[Leaderboard]:
        leaderboards = self._leaderboards(scope.tasks, scope.protocol)
        if not (named := [each for each in leaderboards if each.test_set.dataset == dataset.name]):
            held = ", ".join(dict.fromkeys(each.test_set.dataset for each in leaderboards))
            raise InputError(
                f"Nothing can be compared: {self._store.root} has no board of '{dataset.name}', only of {held}."
            )
        return named

    def _moved_splits(self, dataset: Dataset, test_sets: list[TestSet], scope: Scope) -> Iterator[tuple[str, Outcome]]:
        """With the id of each test set. Those that share a fit share a split."""
        for (key, task), sharing in groupby(test_sets, lambda each: (protocol_of(each), TASKS[each.task].fitted_for)):
            protocol = protocol_for(key, scope.protocol)
            assert protocol is not None
            folds = make_problems(dataset, protocol, task)
            now = make_test_sets(dataset, folds)
            parts = dataset_statistics_of(folds[-1])["parts"]
            for test_set in sharing:
                if moved := self._moved_split(test_set, now[test_set.task], parts):
                    yield test_set.id, moved

    def _moved_split(self, test_set: TestSet, now: TestSet, parts: list[list[int]]) -> Outcome | None:
        stored_parts = (self._store.dataset_statistics(test_set) or {}).get("parts", parts)
        if now.id == test_set.id and parts == stored_parts:
            return None
        was, becomes = (
            f"{' / '.join(f'{sum(part):,}' for part in sizes)} check-ins and {len(each.query):,} targets"
            for sizes, each in ((stored_parts, test_set), (parts, now))
        )
        detail = f"The same data now gives another split or other queries: {becomes}, where the board has {was}."
        return Outcome("split", title_of(test_set), "queries", "differs", detail)

    def _check_own_folder(self) -> None:
        if self._is_shipped and not (self._store.root.parent / "pyproject.toml").is_file():
            raise InputError("The installed leaderboards are not for updating. Give a folder with --baseline DIR.")
        self._store.check_writable()


def _with_known_protocols(leaderboards: list[Leaderboard], scope: Scope) -> tuple[list[Leaderboard], list[Outcome]]:
    """The leaderboards whose protocol can be applied again, and an outcome for each of the others."""
    known = [each for each in leaderboards if protocol_for(protocol_of(each.test_set), scope.protocol)]
    advice = "Give its protocol's file with --protocol."
    others = [each.test_set for each in leaderboards if not any(each is one for one in known)]
    if not known:
        raise InputError(f"Nothing can be compared: {title_of(others[0])} has a protocol of your own. {advice}")
    return known, [Outcome("split", title_of(each), "all rows", "not checked", advice) for each in others]
