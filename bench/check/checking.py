"""Carries out a request to check a baseline, or to update it."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from bench.check.baseline import Baseline, Scope
from bench.check.outcome import Outcome
from bench.errors import InputError
from bench.protocol.registry import DEFAULT_PROTOCOL, choose_protocol
from bench.run.executors import Resources
from bench.run.request import Request, check_seeds
from bench.run.runner import Run

_SEEDS_STORED = 3


@dataclass(frozen=True)
class NewRows:
    """The options that go with `update` and a model's name."""

    target_time: bool = False
    min_poi_checkins: int | None = None
    preset: str = "default"
    changes: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""
    core: int | None = None
    negatives: int | None = None
    folds: int | None = None


@dataclass(frozen=True)
class Check:
    scope: Scope
    rows: NewRows
    baseline: str | Path | None
    seeds: int | None
    _: KW_ONLY
    update: bool
    tables_only: bool
    all_models: bool

    def execute(self, resources: Resources, execute: Callable[[Run], object]) -> list[Outcome]:
        has_models = bool(self.scope.models or self.all_models)
        if self.rows != NewRows() and not (self.update and has_models):
            raise InputError(
                "A check takes its settings from the stored rows. To store others, name models with --update."
            )
        if self.tables_only and has_models:
            raise InputError("--tables-only trains nothing, so it takes no models.")
        if self.seeds is not None:
            check_seeds(self.seeds)
        with closing(resources.open()) as executor:
            baseline = Baseline(self.baseline, executor, execute)
            if self.tables_only:
                if self.update:
                    baseline.write_tables()
                return baseline.check_tables()
            if self.update:
                return baseline.add(self._request()) if has_models else baseline.refresh(self.scope, self.seeds)
            return baseline.check_tables() + baseline.check_models(self.scope, self.seeds or 1)

    def _request(self) -> Request:
        scope, rows = self.scope, self.rows
        options = (rows.min_poi_checkins, rows.target_time, rows.core, rows.negatives, rows.folds)
        return Request(
            models=scope.models,
            all_models=self.all_models,
            source=scope.source,
            tasks=scope.tasks,
            protocol=choose_protocol(scope.protocol or DEFAULT_PROTOCOL, *options),
            seeds=self.seeds or _SEEDS_STORED,
            preset=rows.preset,
            changes=rows.changes,
            label=rows.label,
        )
