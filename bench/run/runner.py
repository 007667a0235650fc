"""Carries out a request: stored results are reused, and the rest are computed."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from bench.data.datasets import Dataset, load_dataset
from bench.data.hashing import digest
from bench.errors import InputError
from bench.protocol.pipelines import TEST
from bench.protocol.split import remark_on_friends
from bench.registry.defaults import defaults_file
from bench.registry.files import differing, import_path
from bench.run.boards import make_boards
from bench.run.contestants import enter_models
from bench.run.executors import Delivery, Executor, Order
from bench.run.exhibits import portrait_of
from bench.run.machine import current_commit
from bench.run.namesakes import label_among_namesakes
from bench.run.plan import Job, plan_jobs
from bench.run.processes import JobError
from bench.run.records import Board, Result
from bench.run.request import Request
from bench.run.reuse import stored_seeds
from bench.run.seats import Work
from bench.run.store import Store, now


class Run:
    """Making one checks the request, reads the data and splits it. `execute` does the work."""

    def __init__(
        self,
        request: Request,
        store: Store,
        executor: Executor,
        shelf: Store | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        """With a `shelf`, results go there, and stay off the leaderboards of `store`. `dataset` spares reading."""
        self.store = shelf or store
        self._stores = [store] if shelf is None else [shelf, store]
        self._executor = executor
        self._is_leaderboard = shelf is None
        """Only leaderboards show exhibits and a picture of the data."""
        self._warn = cache(logging.getLogger("poimark").warning)
        self.results: list[Result] = []
        contestants = enter_models(request, store)
        self.dataset = dataset or load_dataset(request.source)
        self.jobs = plan_jobs(request, contestants, self.dataset, executor.device, store)
        if self._is_leaderboard:
            labels = {model.entry: label_among_namesakes(request.row_label, model, store) for model in contestants}
            self.jobs = [replace(job, label=labels[job.contestant.entry]) for job in self.jobs]
        self.boards: dict[str, Board] = {}
        """By task."""
        for problem in dict.fromkeys(job.problem for job in self.jobs):
            self.boards |= make_boards(self.dataset, problem)
        for job in self.jobs:
            _check_chosen_earlier(job)
        if remark := remark_on_friends(self.dataset, request.protocol):
            self._warn(remark)
        self.pending: list[Job] = []
        for job in self.jobs:
            if job.contestant.fault:
                self.results += job.unfinished("failed", job.contestant.fault)
            elif job.contestant.left_out:
                command = request.command_for(job.contestant.entry)
                self.results += job.unfinished("skipped", f"too slow for --all. Run: {command}")
            elif request.force or not self._reuse(job):
                self.pending.append(job)
        if self.pending:
            self.store.check_writable()

    def execute(
        self, progress: Callable[[Job, float, str], None] = lambda *_: None
    ) -> Iterator[tuple[Job, list[Result]]]:
        """Yield each pending job with its results, once they are stored."""

        def order(job: Job) -> Order[Job]:
            progress(job, 0, "preparing")
            with_exhibits = job.seed == 0 and self._is_leaderboard
            arguments = (job.description.settings, job.seed, job.guarding, with_exhibits)
            work = Work("bench.run.job:perform", job.contestant.entry, arguments)
            return Order(job, work, job.problem, partial(progress, job))

        for delivery in self._executor.carry_out(map(order, list(self.pending))):
            job = delivery.tag
            results = [result for result in self._record(delivery) if result.task in job.tasks]
            self.results += results
            self.pending.remove(job)
            yield job, results

    def _record(self, delivery: Delivery[Job]) -> list[Result]:
        job, outcome = delivery.tag, delivery.value
        if isinstance(outcome, JobError):
            return job.unfinished("failed", str(outcome), outcome.trace)
        if isinstance(outcome, str):
            return job.unfinished("skipped", outcome)
        return [self._store(job, task, fields, delivery.beside_others) for task, fields in outcome.items()]

    def _store(self, job: Job, task: str, fields: dict[str, Any], beside_others: bool) -> Result:
        board, entry = self.boards[task], job.contestant.entry
        exhibits = fields.pop("exhibits", None)
        if fault := fields.pop("exhibits_fault", None):
            self._warn(f"The exhibits of {entry.name} failed. Its results are kept.\n{fault}")
        if not entry.is_ours:
            fields["files"] = fields["files"] | import_path()
            fields["leak_guard"] = "passed" if job.is_guarded else "off"
        for name in differing(fields["files"], job.description.files):
            self._warn(f"{name} was edited during this run. Seeds from before and after the edit are not pooled.")
        revision = self._revision(job, task, fields["answers"])
        result = job.result(
            task,
            status="ok",
            board=board.id,
            queries=len(np.unique(board.query)),
            targets=len(board.query),
            recorded=now(),
            commit=current_commit(),
            beside_others=beside_others,
            revision=revision,
            key=digest(job.key(task), fields["files"], revision),
            **fields,
        )
        self.store.save(board, result)
        if exhibits:
            self.store.save_exhibits(board, result, exhibits)
        self._save_portrait(job, board)
        return result

    def _revision(self, job: Job, task: str, answers: np.ndarray) -> int:
        """That of the stored seeds; or the next, if this seed is among them with other answers."""
        stored = [result for _, _, result in stored_seeds(job, task, self._stores)]
        if not stored:
            return 0
        twins = [each for each in stored if each.seed == job.seed]
        has_moved = any(not np.array_equal(each.answers, answers, equal_nan=True) for each in twins)
        return stored[0].revision + has_moved

    def _reuse(self, job: Job) -> bool:
        found = []
        for task in job.tasks:
            twins = [each for each in stored_seeds(job, task, self._stores) if each[2].seed == job.seed]
            found += [each for each in twins if each[2].leak_guard == "passed" or not job.is_guarded][:1]
        if len(found) < len(job.tasks):
            return False
        for source, stored_board, stored in found:
            board = self.boards[stored.task]
            wording: dict[str, Any] = job.wording(stored.task, stored.metrics) | {"board": board.id}
            result = replace(stored, **wording)
            is_reworded = any(getattr(stored, name) != value for name, value in wording.items())
            if is_reworded or not self._is_shown(board, result):
                result = replace(result, recorded=now())
                self.store.save(board, result)
                if self._is_leaderboard and (exhibits := source.exhibits(stored_board, stored)):
                    self.store.save_exhibits(board, result, exhibits)
                self._save_portrait(job, board)
            if job.contestant.entry.is_ours and stored.fingerprint != job.contestant.fingerprint:
                self._warn(
                    f"The source of {stored.model} has changed since its result was stored, but its `version` has "
                    "not, so the result is reused. If you have changed its arithmetic, raise its `version`."
                )
            self.results.append(replace(result, reused=True))
        return True

    def _is_shown(self, board: Board, result: Result) -> bool:
        """A row shows what was asked for last, even if that was computed earlier."""
        row = [other for other in self.store.results(board, result.model) if other.label == result.label]
        is_stored = any((other.key, other.seed) == (result.key, result.seed) for other in row)
        return is_stored and max(row, key=lambda other: other.recorded).pools_with(result)

    def _save_portrait(self, job: Job, board: Board) -> None:
        if self._is_leaderboard and not self.store.portrait(board):
            self.store.save_portrait(board, portrait_of(job.problem))


def _check_chosen_earlier(job: Job) -> None:
    split, entry = job.problem.split, job.contestant.entry
    if job.adopted and job.adopted.validation_end > split.log.time[split.starts[TEST]]:
        raise InputError(
            f"The defaults of {entry.name} for {job.fitted_for} were chosen under the {job.adopted.protocol} protocol, "
            f"on check-ins that are test data here. Remove them from {defaults_file(entry)}, and tune under this one."
        )
