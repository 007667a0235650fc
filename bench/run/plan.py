"""From a request to its jobs, cheapest first."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.errors import InputError
from bench.kit.processor import FULL_PRECISION
from bench.protocol.options import FITTED_FOR, Protocol
from bench.protocol.problem import Problem, make_problem
from bench.registry.defaults import TunedDefaults, tuned_defaults
from bench.registry.files import are_unchanged
from bench.registry.info import ModelInfo
from bench.registry.published import published_figures
from bench.run.guarding import Guarding
from bench.run.machine import Device
from bench.run.namesakes import is_namesake
from bench.run.records import Result, Tuning, protocol_of
from bench.run.request import Request
from bench.run.resolving import ResolvedModel, described
from bench.run.store import Store


@dataclass(frozen=True, eq=False)
class Job:
    """One fit. It answers `next`, or both `topk` and `ctr`."""

    resolved: ResolvedModel
    info: ModelInfo
    """For this task, and after any tuning."""
    dataset: Dataset
    problem: Problem
    machine: Device
    preset: str
    label: str
    is_guarded: bool
    seed: int = 0
    tuning: Tuning | None = None
    adopted: TunedDefaults | None = None
    """The study behind its defaults, if that was on this data."""

    @property
    def protocol(self) -> Protocol:
        return self.problem.split.protocol

    @property
    def fitted_for(self) -> str:
        return self.problem.task

    @property
    def tasks(self) -> list[str]:
        """Those that were asked for."""
        return [task for task in self.resolved.tasks if FITTED_FOR[task] == self.fitted_for]

    @property
    def cost(self) -> float:
        return self.info.cost

    @property
    def device(self) -> str:
        return self.machine.name if self.info.uses_gpu else "cpu"

    @property
    def precision(self) -> str:
        return self.machine.precision if self.info.settings.get("mixed_precision") else FULL_PRECISION

    @property
    def pinned(self) -> dict[str, Any]:
        """The settings that the user gave."""
        return {name: self.info.settings[name] for name in sorted(self.resolved.asked)}

    @property
    def guarding(self) -> Guarding | None:
        return Guarding(self.dataset.checkins_file) if self.is_guarded else None

    def key(self, task: str) -> str:
        """All that is known to decide the numbers before the job runs, but for the seed."""
        model, info = self.resolved, self.info
        code = [model.spec.name, model.code, info.files]
        machine = [self.device.partition(":")[0], self.precision]
        return digest(self.problem.digest, task, code, info.settings, machine)

    def wording(self, task: str, metrics: Mapping[str, float]) -> dict[str, Any]:
        """The fields that depend on how the job was asked for, and not on its numbers."""
        changed, effort = self.info.changed, {}
        if tuning := self.tuning:
            tuned = tuning.default_settings | tuning.best_settings
            asked = self.pinned
            changed = {key: value for key, value in asked.items() if value != tuned.get(key) or key in tuning.pinned}
            effort = tuning.effort | {"older_code": not _is_of_this_code(tuning, self.resolved)}
        elif self.adopted:
            effort = self.adopted.effort | {"adopted_from": self.adopted.protocol}
        figures = {}
        if self.protocol.is_as_published and self.dataset.origin == "official":
            figures = published_figures(
                self.resolved.spec, self.info, self.dataset.official, task, self.protocol.target_time
            )
        return {
            "dataset": self.dataset.name,
            "protocol": self.protocol.name,
            "task": task,
            "source": self.resolved.source,
            "published": {name: value for name, value in figures.items() if name in metrics},
            "label": self.label,
            "preset": self.preset,
            "changed": changed,
            "note": self.info.note,
            "tuning": effort,
        }

    def unfinished(self, status: str, reason: str, traceback: str = "") -> list[Result]:
        return [self.result(task, status=status, reason=reason, traceback=traceback) for task in self.tasks]

    def result(self, task: str, **fields: Any) -> Result:
        planned: dict[str, Any] = {"device": self.device, "key": self.key(task)}
        return Result(
            model=self.resolved.spec.name,
            seed=self.seed,
            target_time=self.protocol.target_time,
            settings=self.info.settings,
            precision=self.precision,
            problem=self.problem.digest,
            code=self.resolved.code,
            fingerprint=self.resolved.fingerprint,
            retriever=self.info.retriever,
            job_key=self.key(task),
            **self.wording(task, fields.get("metrics", {})),
            **planned | fields,
        )


def plan_jobs(
    request: Request, resolved_models: list[ResolvedModel], dataset: Dataset, machine: Device, store: Store
) -> list[Job]:
    fits = [
        (model, task) for model in resolved_models for task in dict.fromkeys(map(FITTED_FOR.__getitem__, model.tasks))
    ]
    tasks = dict.fromkeys(task for _, task in fits)
    problems = {task: make_problem(dataset, request.protocol_of(task), task) for task in tasks}
    jobs = []
    for model, task in fits:
        is_guarded = request.leak_guard and not model.spec.is_ours
        job = Job(model, model.info, dataset, problems[task], machine, request.preset, request.row_label, is_guarded)
        if not model.fault:
            job = _at_defaults(job, request.changes, store)
        if request.tuned and not model.fault:
            job = _tuned(job, request.changes, store)
        variants = [_variant(job, label, changes, store) for label, changes in request.variants.items()]
        jobs += [replace(each, seed=seed) for each in variants or [job] for seed in range(request.seeds)]
    return sorted(jobs, key=lambda job: (job.seed, job.cost))


def _at_defaults(job: Job, changes: Mapping[str, Any], store: Store) -> Job:
    spec, task, log = job.resolved.spec, job.fitted_for, job.dataset.log
    defaults = tuned_defaults(spec) if job.preset == "default" else {}
    if defaults and task != FITTED_FOR[job.info.tasks[0]]:
        job = replace(job, info=described(spec, job.preset, changes, store, task))
    adopted = defaults.get(task)
    if adopted and (adopted.data_identity == log.identity or adopted.data_digest == log.digest):
        return replace(job, adopted=adopted)
    return job


def _variant(job: Job, label: str, changes: Mapping[str, Any], store: Store) -> Job:
    settings = job.info.changed | dict(changes)
    info = described(job.resolved.spec, job.preset, settings, store, job.fitted_for)
    return replace(job, label=label, info=info)


def _tuned(job: Job, changes: Mapping[str, Any], store: Store) -> Job:
    """The job with the settings of the latest study that serves it; one with its label goes first."""
    model, asked = job.resolved, (job.dataset.log.digest, job.protocol, job.fitted_for, job.preset)
    on_this_question = [
        each
        for each in store.tunings(model.spec.name)
        if (each.data_digest, protocol_of(each), each.task, each.preset) == asked
        and each.label in (job.label, "")
        and not is_namesake(each, model)
    ]
    fitting = [each for each in on_this_question if each.pinned.items() <= job.info.settings.items()]
    if on_this_question and not fitting:
        pins = " ".join(f"--set {key}={value}" for key, value in on_this_question[-1].pinned.items())
        logging.getLogger("poimark").warning(
            "%s was tuned with %s, so its tuned settings serve only runs that give that too.", model.spec.name, pins
        )
    if not fitting:
        return job
    tuning = max(reversed(fitting), key=lambda each: (each.label == job.label, _is_of_this_code(each, model)))
    if job.adopted and job.adopted.effort == tuning.effort:
        return job  # That study's best settings are the defaults now.
    try:
        info = described(model.spec, job.preset, tuning.best_settings | dict(changes), store, job.fitted_for)
    except InputError as error:
        raise InputError(f"{error} The other settings are tuned ones; --untuned leaves them out.") from error
    return replace(job, info=info, tuning=tuning)


def _is_of_this_code(tuning: Tuning, model: ResolvedModel) -> bool:
    return tuning.code == model.code and are_unchanged(tuning.files, model.spec)
