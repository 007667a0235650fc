"""Carries out a request to tune: one study for each model and task, one after another."""

import itertools
import logging
import sysconfig
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import optuna

from bench.data.datasets import load_dataset
from bench.data.hashing import digest
from bench.errors import InputError
from bench.protocol.rows import VALIDATION
from bench.protocol.split import remarks_on_unused_data
from bench.registry.defaults import TunedDefaults, defaults_file, store_defaults
from bench.registry.files import are_found_here
from bench.run.executors import Executor
from bench.run.plan import Job, plan_jobs
from bench.run.records import Tuning
from bench.run.request import Request
from bench.run.resolving import on_main_tasks, resolve_models
from bench.run.store import Store
from bench.tune.search import Budget, Search
from bench.tune.space import Space
from bench.tune.storage import connect, default_storage, files_of, open_study
from bench.tune.summary import describe_trial, summarise


@dataclass
class TuningStatus:
    """Where the tuning of one model for one task stands."""

    job: Job
    status: Literal["ok", "failed", "skipped"] = "ok"
    reason: str = ""
    tuning: Tuning | None = None


def check_adoptable(request: Request) -> None:
    if request.changes or request.label or request.preset != "default" or request.protocol.target_time:
        raise InputError(
            "--adopt changes a model's defaults, so it takes no --set, --preset, --label or --target-time."
        )
    for spec in (model.spec for model in request.requested_models()):
        if spec.file.is_relative_to(sysconfig.get_path("purelib")):
            raise InputError(f"--adopt writes beside a model's file, and {spec.name} is in an installed package.")


class Tuner:
    """Making one checks the request, reads the data and splits it. `execute` does the work."""

    def __init__(self, request: Request, budget: Budget, store: Store, executor: Executor, storage: str | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.budget = budget
        self._store = store
        self._executor = executor
        resolved_models = on_main_tasks(request, resolve_models(request, store))
        self.dataset = load_dataset(request.source)
        self.jobs = plan_jobs(replace(request, tuned=False), resolved_models, self.dataset, executor.device, store)
        for remark in remarks_on_unused_data(self.dataset, request.protocol):
            logging.getLogger("poimark").warning("%s", remark)
        store.check_writable()
        self.storage_url = storage or default_storage(store.tuning_folder)
        self._storage = connect(self.storage_url, store.tuning_folder)
        self.states: list[TuningStatus] = []

    def execute(
        self, progress: Callable[[int, float, str], None] = lambda *_: None
    ) -> Generator[tuple[TuningStatus, dict[str, Any] | None]]:
        """Yield a standing with None as its study opens, then with each trial that ends."""
        for job in self.jobs:
            model = job.model
            state = TuningStatus(job)
            self.states.append(state)
            if model.fault:
                state.status = "failed"
                state.reason = model.fault
                continue
            if model.is_left_out:
                state.status = "skipped"
                state.reason = "too slow for --all. Name it to tune it."
                continue
            with closing(Space(model.spec, job.info.settings, list(model.changes))) as space:
                if space.is_empty():
                    state.status, state.reason = "skipped", "it has no settings to search."
                    continue
                with open_study(self._storage, self._study_name(job), self._store.tuning_folder) as study:
                    search = Search(study, space, job, self.budget)
                    yield from self._follow(search, state, progress)

    def adopt(self) -> list[Path]:
        """Make each study's best settings its model's defaults for that task. It returns the files that changed."""
        files = []
        for job, tuning in ((each.job, each.tuning) for each in self.states if each.tuning):
            split, spec = job.problem.split, job.model.spec
            defaults = TunedDefaults(
                settings=tuning.best_settings,
                data_digest=tuning.data_digest,
                protocol=tuning.protocol,
                validation_end=int(split.log.time[split.rows_through(VALIDATION)[-1]]),
                effort=tuning.effort,
                data_identity=job.dataset.log.identity,
                problem=job.digest,
            )
            store_defaults(spec, job.fitted_for, defaults)
            files.append(defaults_file(spec))
        return list(dict.fromkeys(files))

    def _follow(
        self, search: Search, state: TuningStatus, progress: Callable[[int, float, str], None]
    ) -> Iterator[tuple[TuningStatus, dict[str, Any] | None]]:
        def save(with_importance: bool = False) -> None:
            state.tuning = summarise(search.study, state.job, with_importance)
            if state.tuning and search.leak:
                self._store.drop_tuning(state.tuning)
                state.tuning = None
            elif state.tuning:
                self._store.save_tuning(state.tuning)

        try:
            save()
            yield state, None
            for number in search.execute(self._executor, progress):
                save()
                yield state, describe_trial(search.trials()[number])
        finally:
            save(with_importance=True)
        if search.leak:
            state.status = "failed"
            state.reason = search.leak
        elif state.tuning is None:
            state.status = "skipped" if search.obstacle else "failed"
            state.reason = search.obstacle or f"no trial completed: {search.finished()[-1].user_attrs['reason']}"

    def _study_name(self, job: Job) -> str:
        """Values from other data, code, files or fixed settings must not mix, so each of those starts a new study."""
        model = job.model
        opening = f"{model.spec.name}-{job.dataset.name[:60]}-{job.protocol.name}-{job.fitted_for}"
        code = [model.code, job.info.files, job.is_guarded]
        if not model.spec.is_ours:
            code.append(job.problem.split.log.vocabulary.digest)
        question = digest(job.problem.digest, code, job.model.preset, job.pinned, job.precision)
        # Which files the trials read is known only once they have run.
        names = (f"{opening}-{digest(question, attempt)[:10]}" for attempt in itertools.count())
        return next(name for name in names if are_found_here(files_of(self._storage, name), model.spec))
