"""What the user asked to run, checked before any work starts."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.data.registry import expand_groups
from bench.data.source import Source, TableLike
from bench.errors import InputError
from bench.protocol.protocol import Protocol
from bench.protocol.registry import DEFAULT_PROTOCOL, builtin_protocols, find_protocol
from bench.protocol.tasks import NEXT, TASKS, find_task
from bench.registry import ModelLike, ModelSpec, find_model, registered_models
from bench.registry.info import check_preset

MAX_SEEDS = 1000
MAX_SAVED_TOP = 1000


@dataclass(frozen=True)
class ModelChoice:
    """A model with choices of its own, as an experiment file lists them. They go before those of the request."""

    model: ModelLike
    label: str = ""
    preset: str = ""
    changes: Mapping[str, Any] = field(default_factory=dict)
    tasks: Sequence[str] = ()


@dataclass(frozen=True)
class RequestedModel:
    spec: ModelSpec
    label: str
    preset: str
    changes: Mapping[str, Any]
    own_changes: Sequence[str]
    """The settings that were given for it alone, all of which it must have."""
    tasks: Sequence[str]
    is_named: bool
    """False for a model that came in through `--all`."""

    def tasks_among(self, declared: Sequence[str]) -> list[str]:
        """A named model runs on any task asked for. `--all` enters a model only where it declares."""
        wanted = self.tasks or declared
        return [task for task in TASKS if task in wanted and (self.is_named or task in declared)]


@dataclass(frozen=True, kw_only=True)
class Request:
    models: Sequence[ModelLike | ModelChoice] = ()
    all_models: bool = False
    source: Source = field(default_factory=Source)
    tasks: Sequence[str] = ()
    protocol: Protocol = field(default_factory=find_protocol)
    seeds: int = 1
    preset: str = "default"
    changes: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""
    force: bool = False
    tuned: bool = True
    """Whether to use the settings that `tune` found."""
    leak_guard: bool = True
    """Whether to guard users' models against leaks."""
    save_top: int | None = None
    """How many of each query's best places to keep."""
    debug: bool = False
    """Whether models run in this process. Nothing is then reused or stored."""
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For a study: each label, and the settings that it changes besides."""

    def __post_init__(self) -> None:
        if not (self.models or self.all_models):
            raise InputError("Name a model, or give --all. `python -m bench list` shows the models.")
        check_tasks(self.tasks, self.protocol)
        check_preset(self.preset)
        check_seeds(self.seeds)
        if self.save_top is not None and not 1 <= self.save_top <= MAX_SAVED_TOP:
            raise InputError(f"--save-top must be from 1 to {MAX_SAVED_TOP:,}, not {self.save_top:,}.")
        if self.save_top and self.debug:
            raise InputError("--debug stores nothing, so it takes no --save-top.")

    def on_each(self, datasets: Sequence[TableLike]) -> list[Request]:
        """The same request on each of these datasets, or on its own if there are none."""
        distinct = {each if isinstance(each, str | Path) else id(each): each for each in expand_groups(datasets)}
        return [replace(self, source=replace(self.source, dataset=each)) for each in distinct.values()] or [self]

    def requested_models(self) -> list[RequestedModel]:
        """Each once. Two different ones that would share a row are refused."""
        choices = [each if isinstance(each, ModelChoice) else ModelChoice(each) for each in self.models]
        named = [self._requested(find_model(choice.model), choice, is_named=True) for choice in choices]
        specs = registered_models().values() if self.all_models else []
        rows = {(spec.name, self._label_of(ModelChoice(spec.name))): spec for spec in specs}
        requested = {row: self._requested(spec, ModelChoice(spec.name), is_named=False) for row, spec in rows.items()}
        for model in named:
            other = requested.get((model.spec.name, model.label))
            if other and other.is_named and other != model:
                raise InputError(_clash(other, model))
            requested[model.spec.name, model.label] = model
        return list(requested.values())

    def command_for(self, spec: ModelSpec) -> str:
        """The command that runs one model on the same data, under the same protocol."""
        protocol = self.protocol
        words = ["python", "-m", "bench", "run", spec.name, *self.source.options()]
        if protocol.name != DEFAULT_PROTOCOL:
            words += ["--protocol", protocol.name if protocol.name in builtin_protocols() else "FILE.py"]
        for option, value in {
            "--core": protocol.core,
            "--negatives": protocol.negatives,
            "--folds": protocol.folds,
        }.items():
            if value:
                words += [option, str(value)]
        return shlex.join(words)

    def _requested(self, spec: ModelSpec, choice: ModelChoice, is_named: bool) -> RequestedModel:
        check_tasks(choice.tasks, self.protocol)
        check_preset(choice.preset or self.preset)
        return RequestedModel(
            spec=replace(spec, is_debugged=self.debug),
            label=self._label_of(choice),
            preset=choice.preset or self.preset,
            changes={**self.changes, **choice.changes},
            own_changes=list(choice.changes),
            tasks=choice.tasks or self.tasks or ([NEXT.name] if self.protocol.target_time else []),
            is_named=is_named,
        )

    def _label_of(self, choice: ModelChoice) -> str:
        """A preset other than the default gets a row of its own."""
        preset = choice.preset or self.preset
        return choice.label or self.label or ("" if preset == "default" else preset)


def check_tasks(tasks: Sequence[str], protocol: Protocol) -> None:
    for task in tasks:
        find_task(task)
    if protocol.target_time and tasks and NEXT.name not in tasks:
        raise InputError("--target-time applies to the task `next` only.")


def check_seeds(seeds: int) -> None:
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds must be at least 1 and at most {MAX_SEEDS:,}, not {seeds:,}.")


def _clash(one: RequestedModel, other: RequestedModel) -> str:
    name = one.spec.name
    if one.spec == other.spec:
        return f"{name} is listed twice with different choices. Give each a label of its own."
    if one.spec.packed or other.spec.packed:
        return f"Two different models would both be called '{name}'. Rename one."
    return f"{one.spec.file} and {other.spec.file} would both be called '{name}'. Rename one."
