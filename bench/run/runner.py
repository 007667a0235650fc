"""Carries out a request: stored results are reused, and the rest are computed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bench.data.datasets import Dataset, load_dataset
from bench.errors import InputError
from bench.protocol.cases import Problem, make_problem
from bench.protocol.pipelines import TEST
from bench.registry.defaults import defaults_file
from bench.run.boards import make_boards
from bench.run.executors import Delivery, Executor, Order
from bench.run.exhibits import portrait_of
from bench.run.plan import Job, enter_models, plan_jobs
from bench.run.processes import JobError
from bench.run.records import Board, Result
from bench.run.request import Request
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
        self.store, self._main_store, self._executor = shelf or store, store, executor
        self._is_leaderboard = shelf is None
        """Only leaderboards show exhibits and a picture of the data."""
        self.results: list[Result] = []
        self.boards: dict[str, Board] = {}
        """By task."""
        contestants = enter_models(request, store)
        self.dataset = dataset or load_dataset(request.source)
        self.jobs = plan_jobs(request, contestants, self.dataset, executor.device, store)
        self.pending: list[Job] = []
        for job in self.jobs:
            if job.contestant.left_out:
                self.results += job.unfinished(
                    "skipped", f"too slow for --all. Run: {request.command_for(job.contestant.entry)}"
                )
            elif request.force or not self._reuse(job):
                self.pending.append(job)
        self._problems: dict[str, Problem] = {}
        for job in self.pending:
            if job.fitted_for not in self._problems:
                problem = self._problems[job.fitted_for] = make_problem(self.dataset, job.protocol, job.fitted_for)
                self.boards |= make_boards(self.dataset, problem)
            _check_chosen_earlier(job, self._problems[job.fitted_for])
        if self.pending:
            self.store.check_writable()

    def execute(
        self, progress: Callable[[Job, float, str], None] = lambda *_: None
    ) -> Iterator[tuple[Job, list[Result]]]:
        """Yield each pending job with its results, once they are stored."""

        def order(job: Job) -> Order[Job]:
            progress(job, 0, "preparing")
            with_exhibits = job.seed == 0 and self._is_leaderboard
            arguments = (job.description.settings, job.seed, with_exhibits)
            work = Work("bench.run.job:perform", job.contestant.entry, arguments)
            return Order(job, work, self._problems[job.fitted_for], partial(progress, job))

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
        results = []
        for task, fields in outcome.items():
            board = self.boards[task]
            sizes = {"queries": len(np.unique(board.query)), "targets": len(board.query)}
            stamps = {"board": board.id, "recorded": now(), "beside_others": delivery.beside_others}
            exhibits = fields.pop("exhibits", None)
            results.append(job.result(task, status="ok", **stamps, **sizes, **fields))
            if exhibits:
                self.store.save_exhibits(board, results[-1], exhibits)
            if self._is_leaderboard and not self.store.portrait(board):
                self.store.save_portrait(board, portrait_of(self._problems[job.fitted_for]))
            self.store.save(board, results[-1])
        return results

    def _reuse(self, job: Job) -> bool:
        keys = [(job.key(task), job.seed, job.label) for task in job.tasks]
        found = [pair for key in keys if (pair := self.store.find(*key) or self._main_store.find(*key))]
        if len(found) < len(job.tasks):
            return False
        for board, stored in found:
            result = replace(stored, **job.wording())
            # A row shows what was asked for last, even if that was computed earlier.
            row = [other for other in self.store.results(board, result.model) if other.label == job.label]
            reworded = any(getattr(stored, name) != value for name, value in job.wording().items())
            if reworded or not row or max(row, key=lambda other: other.recorded).key != result.key:
                result = replace(result, recorded=now())
                self.store.save(board, result)
            self.boards[board.task] = board
            self.results.append(replace(result, reused=True))
        return True


def _check_chosen_earlier(job: Job, problem: Problem) -> None:
    split, entry = problem.split, job.contestant.entry
    if job.adopted and job.adopted.validation_end > split.log.time[split.starts[TEST]]:
        raise InputError(
            f"The defaults of {entry.name} for {job.fitted_for} were chosen under the {job.adopted.protocol} protocol, "
            f"on check-ins that are test data here. Remove them from {defaults_file(entry)}, and tune under this one."
        )
