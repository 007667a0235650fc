"""Carries out a request to check a baseline, or to update it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.check.baseline import Baseline, Scope
from bench.check.outcome import Outcome
from bench.data.source import Source
from bench.errors import InputError
from bench.protocol.options import Protocol
from bench.run.executors import Resources
from bench.run.request import Request
from bench.run.runner import Run

_SEEDS_STORED = 3


@dataclass(frozen=True)
class Check:
    models: Sequence[str]
    source: Source
    baseline: str | Path | None = None
    update: bool = False
    tables_only: bool = False
    all_models: bool = False
    tasks: Sequence[str] = ()
    protocol: str | None = None
    seeds: int | None = None
    # These describe new rows, so they go with `update` and a model's name.
    target_time: bool = False
    min_poi_checkins: int | None = None
    preset: str = "default"
    changes: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""

    def execute(self, resources: Resources, execute: Callable[[Run], object]) -> list[Outcome]:
        adds = self.update and bool(self.models or self.all_models)
        if not adds and (
            self.target_time or self.min_poi_checkins or self.preset != "default" or self.changes or self.label
        ):
            raise InputError(
                "A check takes its settings from the stored rows. To store others, name models with --update."
            )
        if self.tables_only and (self.models or self.all_models):
            raise InputError("--tables-only trains nothing, so it takes no models.")
        if self.seeds is not None and self.seeds < 1:
            raise InputError(f"--seeds must be at least 1, not {self.seeds}.")
        scope = Scope(self.source, self.models, self.tasks, self.protocol)
        with closing(resources.open()) as executor:
            baseline = Baseline(self.baseline, executor, execute)
            if self.tables_only:
                if self.update:
                    baseline.write_tables()
                return baseline.check_tables()
            if self.update:
                return baseline.add(self._request()) if adds else baseline.refresh(scope, self.seeds)
            return baseline.check_tables() + baseline.check_models(scope, self.seeds or 1)

    def _request(self) -> Request:
        protocol = Protocol.named(self.protocol or "strict", self.min_poi_checkins, self.target_time)
        seeds = self.seeds or _SEEDS_STORED
        return Request(
            self.models,
            self.all_models,
            self.source,
            self.tasks,
            protocol,
            seeds,
            self.preset,
            self.changes,
            self.label,
        )
