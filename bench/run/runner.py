"""Carries out a request: stored results are reused, and the rest are computed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from bench.data.datasets import Dataset, load_dataset
from bench.data.source import Source
from bench.errors import InputError
from bench.protocol.split import remarks_on_unused_data
from bench.registry.defaults import defaults_file
from bench.run.executors import Executor, JobResult, Submission
from bench.run.job import Fitted, Skipped, fit_and_predict
from bench.run.namesakes import label_among_namesakes
from bench.run.plan import Job, plan_jobs
from bench.run.processes import JobError
from bench.run.recording import Recorder
from bench.run.records import Result, TestSet
from bench.run.request import Request
from bench.run.resolving import resolve_models
from bench.run.slots import WorkerCall
from bench.run.store import Store
from bench.run.test_sets import make_test_sets
from bench.run.workload import Workload

JobProgress = Callable[[Job, float, str], None]
_QUICK_COST = 5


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
        self.request, self._executor = request, executor
        models = resolve_models(request, store)
        if study_store is None:
            models = [replace(model, label=label_among_namesakes(model.label, model, store)) for model in models]
        self.dataset = dataset or load_dataset(request.source)
        self.jobs = plan_jobs(request, models, self.dataset, executor.device, store)
        for job in self.jobs:
            _check_chosen_earlier(job)
        for remark in remarks_on_unused_data(self.dataset, request.protocol):
            logging.getLogger("poimark").warning("%s", remark)

        self.test_sets: dict[str, TestSet] = {}
        """By task."""
        for folds in dict.fromkeys(job.folds for job in self.jobs):
            self.test_sets |= make_test_sets(self.dataset, folds)
        self._recorder = Recorder(self.test_sets, store, study_store, request.save_top or 0)
        self.store = self._recorder.store

        self.results: list[Result] = []
        self.pending: list[Job] = []
        for job in self.jobs:
            if results := self._results_without_fitting(job):
                self.results += results
            else:
                self.pending.append(job)
        if self.pending and not request.debug:
            self.store.check_writable()

    def execute(self, progress: JobProgress = lambda *_: None) -> Iterator[tuple[Job, list[Result]]]:
        """Yield each pending job with its results, once they are stored."""
        finished: dict[Job, list[JobResult[tuple[Job, int]]]] = defaultdict(list)
        self._executor.expect(Workload(self.pending))
        for job_result in self._executor.carry_out(self._submissions(progress)):
            job, _ = job_result.tag
            if job not in self.pending:
                continue  # Another of its folds has failed.
            finished[job].append(job_result)
            if isinstance(job_result.value, Fitted) and len(finished[job]) < len(job.folds):
                continue
            results = self._record(job, finished.pop(job))
            self.results += results
            self.pending.remove(job)
            yield job, results

    def _results_without_fitting(self, job: Job) -> list[Result]:
        if job.model.fault:
            return job.unfinished("failed", job.model.fault)
        if job.model.is_left_out:
            return job.unfinished("skipped", f"too slow for --all. Run: {self.request.command_for(job.model.spec)}")
        if self.request.force or self.request.debug:
            return []
        return self._recorder.reuse(job)

    def _submissions(self, progress: JobProgress) -> Iterator[Submission[tuple[Job, int]]]:
        """Each fold is fitted in a fresh process, which has seen no other fold's rows."""
        for job in self._in_order():
            for fold, problem in enumerate(job.folds):
                if job not in self.pending:
                    break
                fit = partial(
                    fit_and_predict,
                    settings=job.info.settings,
                    seed=job.seed,
                    guarding=job.guarding,
                    top=self.request.save_top or 0,
                    with_exhibits=self._recorder.is_leaderboard and job.seed == 0 and problem is job.folds[-1],
                )
                report = partial(_report_fold, progress, job, fold)
                report(0, "preparing")
                yield Submission((job, fold), WorkerCall(fit, job.model.spec), problem, report)

    def _in_order(self) -> list[Job]:
        """The cheapest jobs go first. Side by side, only the quick ones do, so that no long one is left to the end."""
        if self._executor.capacity == 1:
            return list(self.pending)
        return sorted(self.pending, key=lambda job: (job.seed, job.cost > _QUICK_COST, -job.cost))

    def _record(self, job: Job, finished: Sequence[JobResult[tuple[Job, int]]]) -> list[Result]:
        last = finished[-1].value
        if isinstance(last, JobError):
            return job.unfinished("failed", str(last), last.trace)
        if isinstance(last, Skipped):
            return job.unfinished("skipped", last.reason)
        fits = [each.value for each in sorted(finished, key=lambda each: each.tag[1])]
        results = self._recorder.results_of(job, fits, any(each.beside_others for each in finished))
        if not self.request.debug:
            results = [self._recorder.save(job, result, fits) for result in results]
        return [result for result in results if result.task in job.tasks]


def prepare_runs(requests: Sequence[Request], store: Store, executor: Executor) -> list[Run]:
    """Check every request before any is carried out. A dataset that several of them name is read once."""
    datasets: dict[Source, Dataset] = {}
    runs = []
    for request in requests:
        runs.append(Run(request, store, executor, dataset=datasets.get(request.source)))
        datasets[request.source] = runs[-1].dataset
    return runs


def _report_fold(progress: JobProgress, job: Job, fold: int, share: float, text: str) -> None:
    if len(job.folds) > 1:
        text = f"fold {fold + 1}/{len(job.folds)}, {text}"
    progress(job, (fold + share) / len(job.folds), text)


def _check_chosen_earlier(job: Job) -> None:
    if job.adopted and job.would_peek:
        spec = job.model.spec
        raise InputError(
            f"The defaults of {spec.name} for {job.fitted_for} were chosen under the {job.adopted.protocol} protocol, "
            f"on check-ins that are test data here. Remove them from {defaults_file(spec)}, and tune under this one."
        )
