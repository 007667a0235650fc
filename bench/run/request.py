"""What the user asked to run, checked before any work starts."""

import itertools
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.data.source import Source, TableLike
from bench.errors import InputError, unknown_name
from bench.protocol.options import TASKS, Protocol
from bench.registry import ModelSpec, find_model, registered_models
from bench.registry.info import check_preset

MAX_SEEDS = 1000


@dataclass(frozen=True)
class Request:
    models: Sequence[str] = ()
    all_models: bool = False
    source: Source = field(default_factory=Source)
    tasks: Sequence[str] = ()
    protocol: Protocol = field(default_factory=Protocol)
    seeds: int = 1
    preset: str = "default"
    changes: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""
    force: bool = False
    tuned: bool = True
    """Whether to use the settings that `tune` found."""
    leak_guard: bool = True
    """Whether to guard users' models against leaks."""
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For a study: each label, and the settings that it changes besides."""

    def __post_init__(self) -> None:
        if not (self.models or self.all_models):
            raise InputError("Name a model, or give --all. `python -m bench list` shows the models.")
        for task in set(self.tasks) - set(TASKS):
            raise unknown_name("task", task, TASKS)
        check_preset(self.preset)
        check_seeds(self.seeds)
        if self.protocol.target_time and self.tasks and "next" not in self.tasks:
            raise InputError("--target-time applies to the task `next` only.")

    @property
    def row_label(self) -> str:
        """A preset other than the default gets a row of its own."""
        return self.label or ("" if self.preset == "default" else self.preset)

    def on_each(self, datasets: Sequence[TableLike]) -> list["Request"]:
        """The same request on each of these datasets, or on its own if there are none."""
        distinct = {each if isinstance(each, str | Path) else id(each): each for each in datasets}
        return [replace(self, source=replace(self.source, dataset=each)) for each in distinct.values()] or [self]

    def specs(self) -> dict[ModelSpec, bool]:
        """The models, and whether each was asked for by name."""
        everything = dict.fromkeys(registered_models().values(), False) if self.all_models else {}
        specs = everything | {find_model(name): True for name in self.models}
        for one, other in itertools.combinations(specs, 2):
            if one.name == other.name:
                raise InputError(f"{one.file} and {other.file} would both be called '{one.name}'. Rename one.")
        return specs

    def tasks_of(self, declared: Sequence[str], named: bool) -> list[str]:
        """A named model runs on any task asked for. `--all` enters a model only where it declares."""
        wanted = self.tasks or (["next"] if self.protocol.target_time else declared)
        return [task for task in TASKS if task in wanted and (named or task in declared)]

    def command_for(self, spec: ModelSpec) -> str:
        """The command that runs one model on the same data."""
        words = ["python", "-m", "bench", "run", spec.name, *self.source.options()]
        return shlex.join(words + ([] if self.protocol.is_strict else ["--protocol", self.protocol.name]))

    def protocol_of(self, task: str) -> Protocol:
        return self.protocol if task == "next" else replace(self.protocol, target_time=False)


def check_seeds(seeds: int) -> None:
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds must be at least 1 and at most {MAX_SEEDS:,}, not {seeds:,}.")
