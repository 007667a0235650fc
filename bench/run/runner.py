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
from bench.run.executors import Executor, JobResult, Submission
from bench.run.exhibits import dataset_statistics_of
from bench.run.machine import current_commit
from bench.run.namesakes import label_among_namesakes
from bench.run.plan import Job, plan_jobs
from bench.run.processes import JobError
from bench.run.records import Result, TestSet
from bench.run.request import Request
from bench.run.resolving import resolve_models
from bench.run.reuse import stored_seeds
from bench.run.slots import WorkerCall
from bench.run.store import Store, now
from bench.run.test_sets import make_test_sets


class Run:
    """Making one checks the request, reads the data and splits it. `execute` does the work."""

    def __init__(
        self,
        request: Request,
        store: Store,
        executor: Executor,
        study_store: Store | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        """With a `study_store`, results go there, and stay off the leaderboards of `store`."""
        self.store = study_store or store
        self._stores = [store] if study_store is None else [study_store, store]
        self._executor = executor
        self._is_leaderboard = study_store is None
        """Only leaderboards show exhibits and a picture of the data."""
        self._warn = cache(logging.getLogger("poimark").warning)
        self.results: list[Result] = []
        resolved_models = resolve_models(request, store)
        self.dataset = dataset or load_dataset(request.source)
        self.jobs = plan_jobs(request, resolved_models, self.dataset, executor.device, store)
        if self._is_leaderboard:
            labels = {model.spec: label_among_namesakes(request.row_label, model, store) for model in resolved_models}
            self.jobs = [replace(job, label=labels[job.resolved.spec]) for job in self.jobs]
        self.test_sets: dict[str, TestSet] = {}
        """By task."""
        for problem in dict.fromkeys(job.problem for job in self.jobs):
            self.test_sets |= make_test_sets(self.dataset, problem)
        for job in self.jobs:
            _check_chosen_earlier(job)
        if remark := remark_on_friends(self.dataset, request.protocol):
            self._warn(remark)
        self.pending: list[Job] = []
        for job in self.jobs:
            if job.resolved.fault:
                self.results += job.unfinished("failed", job.resolved.fault)
            elif job.resolved.left_out:
                command = request.command_for(job.resolved.spec)
                self.results += job.unfinished("skipped", f"too slow for --all. Run: {command}")
            elif request.force or not self._reuse(job):
                self.pending.append(job)
        if self.pending:
            self.store.check_writable()

    def execute(
        self, progress: Callable[[Job, float, str], None] = lambda *_: None
    ) -> Iterator[tuple[Job, list[Result]]]:
        """Yield each pending job with its results, once they are stored."""

        def order(job: Job) -> Submission[Job]:
            progress(job, 0, "preparing")
            with_exhibits = job.seed == 0 and self._is_leaderboard
            arguments = (job.info.settings, job.seed, job.guarding, with_exhibits)
            work = WorkerCall("bench.run.job:perform", job.resolved.spec, arguments)
            return Submission(job, work, job.problem, partial(progress, job))

        for delivery in self._executor.carry_out(map(order, list(self.pending))):
            job = delivery.tag
            results = [result for result in self._record(delivery) if result.task in job.tasks]
            self.results += results
            self.pending.remove(job)
            yield job, results

    def _record(self, delivery: JobResult[Job]) -> list[Result]:
        job, outcome = delivery.tag, delivery.value
        if isinstance(outcome, JobError):
            return job.unfinished("failed", str(outcome), outcome.trace)
        if isinstance(outcome, str):
            return job.unfinished("skipped", outcome)
        return [self._store(job, task, fields, delivery.beside_others) for task, fields in outcome.items()]

    def _store(self, job: Job, task: str, fields: dict[str, Any], beside_others: bool) -> Result:
        test_set, spec = self.test_sets[task], job.resolved.spec
        exhibits = fields.pop("exhibits", None)
        if fault := fields.pop("exhibits_fault", None):
            self._warn(f"The exhibits of {spec.name} failed. Its results are kept.\n{fault}")
        if not spec.is_ours:
            fields["files"] = fields["files"] | import_path()
            fields["leak_guard"] = "passed" if job.is_guarded else "off"
        for name in differing(fields["files"], job.info.files):
            self._warn(f"{name} was edited during this run. Seeds from before and after the edit are not pooled.")
        revision = self._revision(job, task, fields["answers"])
        result = job.result(
            task,
            status="ok",
            board=test_set.id,
            queries=len(np.unique(test_set.query)),
            targets=len(test_set.query),
            recorded=now(),
            commit=current_commit(),
            beside_others=beside_others,
            revision=revision,
            key=digest(job.key(task), fields["files"], revision),
            **fields,
        )
        self.store.save(test_set, result)
        if exhibits:
            self.store.save_exhibits(test_set, result, exhibits)
        self._save_dataset_statistics(job, test_set)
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
        for source, stored_test_set, stored in found:
            test_set = self.test_sets[stored.task]
            wording: dict[str, Any] = job.wording(stored.task, stored.metrics) | {"board": test_set.id}
            result = replace(stored, **wording)
            is_reworded = any(getattr(stored, name) != value for name, value in wording.items())
            if is_reworded or not self._is_shown(test_set, result):
                result = replace(result, recorded=now())
                self.store.save(test_set, result)
                if self._is_leaderboard and (exhibits := source.exhibits(stored_test_set, stored)):
                    self.store.save_exhibits(test_set, result, exhibits)
                self._save_dataset_statistics(job, test_set)
            if job.resolved.spec.is_ours and stored.fingerprint != job.resolved.fingerprint:
                self._warn(
                    f"The source of {stored.model} has changed since its result was stored, but its `version` has "
                    "not, so the result is reused. If you have changed its arithmetic, raise its `version`."
                )
            self.results.append(replace(result, reused=True))
        return True

    def _is_shown(self, test_set: TestSet, result: Result) -> bool:
        """A row shows what was asked for last, even if that was computed earlier."""
        row = [other for other in self.store.results(test_set, result.model) if other.label == result.label]
        is_stored = any((other.key, other.seed) == (result.key, result.seed) for other in row)
        return is_stored and max(row, key=lambda other: other.recorded).pools_with(result)

    def _save_dataset_statistics(self, job: Job, test_set: TestSet) -> None:
        if self._is_leaderboard and not self.store.dataset_statistics(test_set):
            self.store.save_dataset_statistics(test_set, dataset_statistics_of(job.problem))


def _check_chosen_earlier(job: Job) -> None:
    split, spec = job.problem.split, job.resolved.spec
    if job.adopted and job.adopted.validation_end > split.log.time[split.starts[TEST]]:
        raise InputError(
            f"The defaults of {spec.name} for {job.fitted_for} were chosen under the {job.adopted.protocol} protocol, "
            f"on check-ins that are test data here. Remove them from {defaults_file(spec)}, and tune under this one."
        )
