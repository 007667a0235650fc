"""From a request to its jobs, cheapest first."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.errors import InputError, unknown_name
from bench.protocol.options import FITTED_FOR, Protocol
from bench.registry import Entry
from bench.registry.defaults import TunedDefaults, tuned_defaults
from bench.registry.description import Description, describe
from bench.registry.fingerprint import code_of, fingerprint
from bench.run.processes import JobError, call_isolated
from bench.run.records import Result, Tuning, protocol_of
from bench.run.request import Request
from bench.run.store import Store


@dataclass(frozen=True)
class Contestant:
    entry: Entry
    description: Description
    """For its main task."""
    code: str
    tasks: list[str]
    asked: list[str]
    """The settings that the user gave."""
    left_out: bool
    """Whether it is too slow for `--all`, and was not named."""


@dataclass(frozen=True, eq=False)
class Job:
    """One fit. It answers `next`, or both `topk` and `ctr`."""

    contestant: Contestant
    description: Description
    """For this task, and after any tuning."""
    dataset: Dataset
    protocol: Protocol
    fitted_for: str
    seed: int
    device: str
    preset: str
    label: str
    tuning: Tuning | None = None
    adopted: TunedDefaults | None = None
    """The study behind its defaults, if that was on this data."""

    @property
    def tasks(self) -> list[str]:
        """Those that were asked for."""
        return [task for task in self.contestant.tasks if FITTED_FOR[task] == self.fitted_for]

    @property
    def cost(self) -> float:
        return self.description.cost

    def key(self, task: str) -> str:
        model, data = self.contestant, self.dataset
        return digest(
            [data.name, data.log.digest, vars(self.protocol), task],
            [model.entry.name, model.code, self.description.settings, self.device.partition(":")[0]],
        )

    def wording(self) -> dict[str, Any]:
        """The fields that depend on how the job was asked for, and not on its numbers."""
        changed, effort = self.description.changed, {}
        if tuning := self.tuning:
            tuned = tuning.default_settings | tuning.best_settings
            asked = {key: self.description.settings[key] for key in self.contestant.asked}
            changed = {key: value for key, value in asked.items() if value != tuned.get(key)}
            effort = tuning.effort | {"older_code": tuning.code != self.contestant.code}
        elif self.adopted:
            effort = self.adopted.effort | {"adopted_from": self.adopted.protocol}
        return {
            "label": self.label,
            "preset": self.preset,
            "changed": changed,
            "note": self.description.note,
            "tuning": effort,
        }

    def unfinished(self, status: str, reason: str, traceback: str = "") -> list[Result]:
        return [self.result(task, status=status, reason=reason, traceback=traceback) for task in self.tasks]

    def result(self, task: str, **fields: Any) -> Result:
        description = self.description
        comparable = not self.protocol.is_strict and self.dataset.origin == "official"
        figures = description.published.get(self.dataset.name, {}) if comparable else {}
        return Result(
            model=self.contestant.entry.name,
            dataset=self.dataset.name,
            protocol=self.protocol.name,
            task=task,
            seed=self.seed,
            target_time=self.protocol.target_time,
            published={name: value for name, value in figures.items() if name in fields.get("metrics", {})},
            settings=description.settings,
            device=self.device,
            code=self.contestant.code,
            source=str(self.contestant.entry.file) if self.contestant.entry.search_path else "",
            retriever=description.retriever,
            key=self.key(task),
            **self.wording(),
            **fields,
        )


def enter_models(request: Request, store: Store) -> list[Contestant]:
    """Resolve every model's settings, so that a misspelt one fails before any training."""
    contestants = []
    for entry, named in request.entries().items():
        description = described(entry, request.preset, request.changes, store)
        if tasks := request.tasks_of(description.tasks, named):
            code, asked = (
                code_of(entry, description.retriever),
                [*filter(description.settings.__contains__, request.changes)],
            )
            contestants.append(Contestant(entry, description, code, tasks, asked, not (named or description.in_all)))
    known = {key for contestant in contestants for key in contestant.description.settings}
    for key in request.changes.keys() - known:
        names = ", ".join(contestant.entry.name for contestant in contestants)
        raise unknown_name("setting" if request.all_models else f"{names} setting", key, known)
    return contestants


def on_main_tasks(request: Request, contestants: list[Contestant]) -> list[Contestant]:
    """Each on its main task alone, unless the request names tasks."""
    if request.tasks or request.protocol.target_time:
        return contestants
    return [replace(model, tasks=model.description.tasks[:1]) for model in contestants]


def plan_jobs(
    request: Request, contestants: list[Contestant], dataset: Dataset, device: str, store: Store
) -> list[Job]:
    jobs = []
    for model in contestants:
        for task in dict.fromkeys(FITTED_FOR[task] for task in model.tasks):
            job = _at_defaults(request, model, dataset, task, device, store)
            job = _tuned(job, request.changes, store) if request.tuned else job
            variants = [_variant(job, label, changes, store) for label, changes in request.variants.items()]
            jobs += [replace(each, seed=seed) for each in variants or [job] for seed in range(request.seeds)]
    return sorted(jobs, key=lambda job: (job.seed, job.cost))


def _at_defaults(request: Request, model: Contestant, dataset: Dataset, task: str, device: str, store: Store) -> Job:
    defaults, description = tuned_defaults(model.entry) if request.preset == "default" else {}, model.description
    if defaults and task != FITTED_FOR[description.tasks[0]]:
        description = described(model.entry, request.preset, request.changes, store, task)
    job = Job(
        model, description, dataset, request.protocol_of(task), task, 0, device, request.preset, request.row_label
    )
    adopted = defaults.get(task)
    return replace(job, adopted=adopted) if adopted and adopted.data_digest == dataset.log.digest else job


def _variant(job: Job, label: str, changes: Mapping[str, Any], store: Store) -> Job:
    settings = job.description.changed | dict(changes)
    description = described(job.contestant.entry, job.preset, settings, store, job.fitted_for)
    return replace(job, label=label, description=description)


def _tuned(job: Job, changes: Mapping[str, Any], store: Store) -> Job:
    """The job with the settings of the latest study on the same question; one with its label goes first."""
    entry, asked = job.contestant.entry, (job.dataset.log.digest, job.protocol, job.fitted_for, job.preset)
    fitting = [
        each
        for each in store.tunings(entry.name)
        if (each.data_digest, protocol_of(each), each.task, each.preset) == asked and each.label in (job.label, "")
    ]
    if not fitting:
        return job
    tuning = max(reversed(fitting), key=lambda each: (each.label == job.label, each.code == job.contestant.code))
    if job.adopted and job.adopted.effort == tuning.effort:
        return job  # That study's best settings are the defaults now.
    try:
        description = described(entry, job.preset, tuning.best_settings | dict(changes), store, job.fitted_for)
    except InputError as error:
        raise InputError(f"{error} The other settings are tuned ones; --untuned leaves them out.") from error
    return replace(job, description=description, tuning=tuning)


def described(entry: Entry, preset: str, changes: Mapping[str, Any], store: Store, task: str = "") -> Description:
    """Importing a model takes seconds, so a run whose results are all stored asks the store instead."""
    asked = repr([preset, task, sorted(changes.items()), tuned_defaults(entry)])
    name = digest(entry.name, entry.attribute, fingerprint(entry), asked)
    if (known := store.recall(name)) is not None:
        return Description(**known)
    try:
        description = call_isolated(describe, entry, preset, dict(changes), task)
    except JobError as error:
        raise InputError(f"{entry.file} could not be imported: {error}") from error
    store.remember(name, asdict(description))
    return description
