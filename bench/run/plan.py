"""From a request to its jobs, cheapest first."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.errors import InputError
from bench.kit.processor import FULL_PRECISION
from bench.protocol.problem import Problem, digest_of_folds, make_problems
from bench.protocol.protocol import ProtocolKey
from bench.protocol.tasks import TASKS
from bench.registry.defaults import TunedDefaults, tuned_defaults
from bench.registry.files import are_unchanged
from bench.registry.info import ModelInfo
from bench.registry.published import published_figures
from bench.run.guarding import Guarding
from bench.run.machine import Device
from bench.run.namesakes import is_namesake
from bench.run.records import Result, Tuning, protocol_fields, protocol_of
from bench.run.request import Request
from bench.run.resolving import ResolvedModel, model_info
from bench.run.store import Store

_WITHOUT_TUNED_DEFAULTS = "without its tuned defaults, which were chosen on check-ins that are test data here"


@dataclass(frozen=True, eq=False)
class Job:
    """One fit for each fold. It answers `next`, or both `topk` and `ctr`."""

    model: ResolvedModel
    info: ModelInfo
    """For this task, and after any tuning."""
    dataset: Dataset
    folds: tuple[Problem, ...]
    machine: Device
    label: str
    is_guarded: bool
    is_as_in_papers: bool
    seed: int = 0
    tuning: Tuning | None = None
    adopted: TunedDefaults | None = None
    """The study behind its defaults, if that was on this data."""
    has_tuned_defaults: bool = True

    @property
    def problem(self) -> Problem:
        """That of the first fold. Settings are chosen on it, since its validation precedes every test."""
        return self.folds[0]

    @cached_property
    def digest(self) -> str:
        return digest_of_folds(self.folds)

    @property
    def protocol(self) -> ProtocolKey:
        return self.problem.split.protocol

    @property
    def fitted_for(self) -> str:
        return self.problem.task.name

    @property
    def tasks(self) -> list[str]:
        """Those that were asked for."""
        return [task for task in self.model.tasks if TASKS[task].fitted_for == self.fitted_for]

    @property
    def cost(self) -> float:
        return self.info.cost * len(self.folds)

    @property
    def device(self) -> str:
        return self.machine.name if self.info.uses_gpu else "cpu"

    @property
    def precision(self) -> str:
        return self.machine.precision if self.info.settings.get("mixed_precision") else FULL_PRECISION

    @property
    def pinned(self) -> dict[str, Any]:
        """The settings that the user gave."""
        return {name: self.info.settings[name] for name in sorted(self.model.changes)}

    @property
    def guarding(self) -> Guarding | None:
        return Guarding(self.dataset.checkins_files) if self.is_guarded else None

    @property
    def would_peek(self) -> bool:
        """Whether its defaults were chosen on check-ins that are test data here."""
        if self.adopted is None or self.adopted.problem == self.digest:
            return False
        return self.adopted.validation_end > min(fold.split.test_start for fold in self.folds)

    @cached_property
    def code(self) -> list[object]:
        """All that decides what the model computes from a problem, but for its settings."""
        code: list[object] = [self.model.spec.name, self.model.code, self.info.files]
        if not self.model.spec.is_ours:
            # It may look up data of its own by the ids and names, which the problem's digest leaves out.
            code.append([fold.split.log.vocabulary.digest for fold in self.folds])
        return code

    def key(self, task: str) -> str:
        """All that is known to decide the numbers before the job runs, but for the seed."""
        machine = [self.device.partition(":")[0], self.precision]
        return digest(self.digest, task, self.code, self.info.settings, machine)

    def info_with(self, changes: Mapping[str, Any], store: Store) -> ModelInfo:
        model = self.model
        return model_info(model.spec, model.preset, changes, store, self.fitted_for, self.has_tuned_defaults)

    def wording(self, task: str, metrics: Mapping[str, float]) -> dict[str, Any]:
        """The fields that depend on how the job was asked for, and not on its numbers."""
        changed = self.info.changed
        effort = {}
        if tuning := self.tuning:
            tuned = tuning.default_settings | tuning.best_settings
            changed = {
                key: value for key, value in self.pinned.items() if value != tuned.get(key) or key in tuning.pinned
            }
            effort = tuning.effort | {"older_code": not _is_of_this_code(tuning, self.model)}
        elif self.adopted:
            effort = self.adopted.effort | {"adopted_from": self.adopted.protocol}
        figures = {}
        if self.is_as_in_papers and self.dataset.spec and self.dataset.origin == "official":
            figures = published_figures(
                self.model.spec, self.info, self.dataset.spec.name, task, self.protocol.target_time
            )
        notes = [self.info.note, "" if self.has_tuned_defaults or self.tuning else _WITHOUT_TUNED_DEFAULTS]
        return {
            "dataset": self.dataset.name,
            "task": task,
            "source": self.model.spec.source,
            "published": {name: value for name, value in figures.items() if name in metrics},
            "label": self.label,
            "preset": self.model.preset,
            "changed": changed,
            "note": "; ".join(filter(None, notes)),
            "tuning": effort,
            "paper_name": "" if self.model.spec.is_ours else self.info.title,
            **protocol_fields(self.folds),
        }

    def unfinished(self, status: str, reason: str, traceback: str = "") -> list[Result]:
        return [self.result(task, status=status, reason=reason, traceback=traceback) for task in self.tasks]

    def result(self, task: str, **fields: Any) -> Result:
        planned: dict[str, Any] = {"device": self.device, "key": self.key(task)}
        return Result(
            model=self.model.spec.name,
            seed=self.seed,
            settings=self.info.settings,
            precision=self.precision,
            problem=self.digest,
            code=self.model.code,
            fingerprint=self.model.fingerprint,
            from_class=self.model.spec.packed is not None,
            retriever=self.info.retriever,
            job_key=self.key(task),
            **self.wording(task, fields.get("metrics", {})),
            **planned | fields,
        )


def plan_jobs(
    request: Request, models: list[ResolvedModel], dataset: Dataset, machine: Device, store: Store
) -> list[Job]:
    folds_by_task: dict[str, tuple[Problem, ...]] = {}
    jobs = []
    for model in models:
        for task in dict.fromkeys(TASKS[task].fitted_for for task in model.tasks):
            if task not in folds_by_task:
                folds_by_task[task] = make_problems(dataset, request.protocol, task)
            job = Job(
                model=model,
                info=model.info,
                dataset=dataset,
                folds=folds_by_task[task],
                machine=machine,
                label=model.label,
                is_guarded=request.leak_guard and not model.spec.is_ours,
                is_as_in_papers=request.protocol.is_as_in_papers,
            )
            if not model.fault:
                job = _at_defaults(job, store)
            if request.tuned and not model.fault:
                job = _tuned(job, store)
            variants = [_variant(job, label, changes, store) for label, changes in request.variants.items()]
            jobs += [replace(each, seed=seed) for each in variants or [job] for seed in range(request.seeds)]
    return sorted(jobs, key=lambda job: (job.seed, job.cost))


def _at_defaults(job: Job, store: Store) -> Job:
    """The job with the defaults for its task. Ours do without tuned ones that have seen this protocol's test data."""
    model, log = job.model, job.dataset.log
    defaults = tuned_defaults(model.spec) if model.preset == "default" else {}
    if defaults and job.fitted_for != TASKS[job.info.tasks[0]].fitted_for:
        job = replace(job, info=job.info_with(model.changes, store))
    adopted = defaults.get(job.fitted_for)
    if adopted and (adopted.data_identity == log.identity or adopted.data_digest == log.digest):
        job = replace(job, adopted=adopted)
    if job.would_peek and model.spec.is_ours:
        job = replace(job, adopted=None, has_tuned_defaults=False)
        job = replace(job, info=job.info_with(model.changes, store))
    return job


def _variant(job: Job, label: str, changes: Mapping[str, Any], store: Store) -> Job:
    return replace(job, label=label, info=job.info_with(job.info.changed | dict(changes), store))


def _tuned(job: Job, store: Store) -> Job:
    """The job with the settings of the latest study that serves it; one with its label goes first."""
    model = job.model
    question = (job.dataset.log.digest, job.protocol, job.fitted_for, model.preset)
    on_this_question = [
        each
        for each in store.tunings(model.spec.name)
        if (each.data_digest, protocol_of(each), each.task, each.preset) == question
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
        info = job.info_with(tuning.best_settings | dict(model.changes), store)
    except InputError as error:
        raise InputError(f"{error} The other settings are tuned ones; --untuned leaves them out.") from error
    return replace(job, info=info, tuning=tuning)


def _is_of_this_code(tuning: Tuning, model: ResolvedModel) -> bool:
    return tuning.code == model.code and are_unchanged(tuning.files, model.spec)
