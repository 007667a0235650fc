"""Carries out a request: stored results are reused, and the rest are computed one job at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bench.data.datasets import load_dataset
from bench.protocol.cases import Problem, make_problem
from bench.run.boards import make_boards
from bench.run.machine import choose_device
from bench.run.plan import Job, enter_models, plan_jobs
from bench.run.processes import JobError, Progress, call_isolated
from bench.run.records import Board, Result
from bench.run.request import Request
from bench.run.store import Store, now


class Run:
    """Making one checks the request, reads the data and splits it. `execute` does the work."""

    def __init__(self, request: Request, store: Store) -> None:
        self.store = store
        self.results: list[Result] = []
        self.boards: dict[str, Board] = {}
        """By task."""
        device = choose_device(request.device)
        contestants = enter_models(request, store)
        self.dataset = load_dataset(request.dataset, request.data_dir)
        jobs = plan_jobs(request, contestants, self.dataset, device)
        self.pending: list[Job] = []
        for job in jobs:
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
        if self.pending:
            store.check_writable()

    def execute(self, progress: Callable[[Job, float, str], None] = lambda *_: None) -> Iterator[list[Result]]:
        """Yield each pending job's results, once they are stored."""
        while self.pending:
            job = self.pending[0]
            progress(job, 0, "preparing")
            results = [result for result in self._perform(job, partial(progress, job)) if result.task in job.tasks]
            self.results += results
            self.pending.pop(0)
            yield results

    def _perform(self, job: Job, progress: Progress) -> list[Result]:
        model = job.contestant
        arguments = (model.entry, model.description.settings, self._problems[job.fitted_for], job.seed, job.device)
        try:
            outcome = call_isolated(_perform, *arguments, progress=progress)
        except JobError as error:
            return job.unfinished("failed", str(error), error.trace)
        if isinstance(outcome, str):
            return job.unfinished("skipped", outcome)
        results = []
        for task, fields in outcome.items():
            board = self.boards[task]
            sizes = {"queries": len(np.unique(board.query)), "targets": len(board.query)}
            results.append(job.result(task, status="ok", board=board.id, recorded=now(), **sizes, **fields))
            self.store.save(board, results[-1])
        return results

    def _reuse(self, job: Job) -> bool:
        found = [pair for task in job.tasks if (pair := self.store.find(job.key(task), job.seed, job.label))]
        if len(found) < len(job.tasks):
            return False
        for board, stored in found:
            result = replace(stored, **job.wording())
            # A row shows what was asked for last, even if that was computed earlier.
            row = [other for other in self.store.results(board, result.model) if other.label == job.label]
            if stored.label != job.label or max(row, key=lambda other: other.recorded).key != result.key:
                result = replace(result, recorded=now())
                self.store.save(board, result)
            self.boards[board.task] = board
            self.results.append(replace(result, reused=True))
        return True


def _perform(*arguments: object) -> object:
    from bench.run.job import perform  # It imports torch, which only the job's own process needs.

    return perform(*arguments)  # type: ignore[arg-type]
