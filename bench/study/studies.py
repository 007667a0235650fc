"""Planning a study, and finding the stored ones. Each has a results folder of its own, inside `studies`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench.data.hashing import digest
from bench.errors import InputError, unknown_name
from bench.protocol.tasks import TASKS
from bench.run.executors import Executor
from bench.run.request import Request
from bench.run.resolving import ResolvedModel, model_info, on_main_tasks, resolve_models
from bench.run.runner import Run
from bench.run.store import Store

FULL = "full"
_MAX_POINTS = 400


@dataclass(frozen=True)
class Study:
    kind: str
    """`ablation` or `sweep`."""
    model: str
    variants: dict[str, dict[str, Any]]
    """For each row's label, the settings that it changes."""
    axes: dict[str, list[Any]]
    """A sweep's settings, with their values."""
    base: dict[str, Any]
    """The preset, and the settings that the user changed in all variants."""

    def start(self, request: Request, store: Store, executor: Executor) -> Run:
        """Variants that are stored already, here or on a leaderboard, are reused."""
        name = f"{self.kind}-{digest(self.model, list(self.axes), self.base)}"
        study_store = Store(store.root / "studies" / name)
        run = Run(replace(request, variants=self.variants), store, executor, study_store)
        study_store.write_json("study.json", asdict(self))
        return run


def plan_ablation(request: Request, store: Store) -> tuple[Study, Request]:
    model, request = _contestant(request, store)
    if not model.info.ablations:
        raise InputError(f"{model.spec.name} declares no ablations. Give its class `ablations = {{name: settings}}`.")
    for changes in model.info.ablations.values():
        _check_keys(model, changes)
    return Study("ablation", model.spec.name, {FULL: {}} | model.info.ablations, {}, _base(request, model)), request


def plan_sweep(
    request: Request, store: Store, wanted: Sequence[str] | Mapping[str, Sequence[Any]]
) -> tuple[Study, Request]:
    """`wanted` is values by setting; or words, each `KEY=V1,V2…` or the name of a sweep that the model declares."""
    model, request = _contestant(request, store)
    grid = dict(wanted) if isinstance(wanted, Mapping) else _parse_grid(wanted, model)
    _check_keys(model, grid)
    points = list(itertools.islice(itertools.product(*grid.values()), _MAX_POINTS + 1))
    if not 1 <= sum(len(values) > 1 for values in grid.values()) <= 2 or len(points) > _MAX_POINTS:
        declared = f" {model.spec.name} declares: {', '.join(model.info.sweeps)}." if model.info.sweeps else ""
        raise InputError(f"Sweep one or two settings over at most {_MAX_POINTS} points, as in width=32,64.{declared}")
    axes: dict[str, list[Any]] = {key: [] for key, values in grid.items() if len(values) > 1}
    variants = {}
    refusals = []
    for point in points:
        try:
            changes = dict(request.changes) | dict(zip(grid, point, strict=True))
            settings = model_info(model.spec, request.preset, changes, store).settings
        except InputError as error:
            refusals.append(error)
            continue
        variants[point_label({key: settings[key] for key in axes})] = {key: settings[key] for key in grid}
        for key, values in axes.items():
            if settings[key] not in values:
                values.append(settings[key])
    # A pair may break a rule between two settings, which leaves a hole. A value that never works is a mistake.
    if refusals and any(len(axes[key]) < len(grid[key]) for key in axes):
        raise refusals[0]
    return Study("sweep", model.spec.name, variants, axes, _base(request, model)), request


def point_label(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def stored_studies(store: Store) -> list[tuple[Study, Store]]:
    own = {}
    for study_store in (Store(file.parent) for file in sorted(store.root.glob("studies/*/study.json"))):
        if study := study_store.read_json("study.json", lambda fields: Study(**fields)):
            own[study_store.root.name] = study, study_store
    beneath = stored_studies(store.beneath) if store.beneath else []
    return [*own.values(), *(pair for pair in beneath if pair[1].root.name not in own)]


def _contestant(request: Request, store: Store) -> tuple[ResolvedModel, Request]:
    """With the request narrowed to the main task, unless it names some. `topk` brings `ctr` along for free."""
    (model,) = on_main_tasks(request, resolve_models(request, store))
    sharing_its_fit = [name for name, task in TASKS.items() if name in model.tasks or task.fitted_for in model.tasks]
    return model, replace(request, tasks=request.tasks or sharing_its_fit)


def _base(request: Request, model: ResolvedModel) -> dict[str, Any]:
    return {"preset": request.preset, "changed": model.info.changed, "tuned": request.tuned}


def _parse_grid(words: Sequence[str], model: ResolvedModel) -> dict[str, Sequence[Any]]:
    grid: dict[str, Sequence[Any]] = {}
    for word in words:
        key, equals, values = word.partition("=")
        if equals:
            grid[key.strip().replace("-", "_")] = list(dict.fromkeys(value.strip() for value in values.split(",")))
        elif word in model.info.sweeps:
            grid |= model.info.sweeps[word]
        else:
            raise InputError(f"{unknown_name('sweep', word, model.info.sweeps)} Or give KEY=V1,V2.")
    return grid


def _check_keys(model: ResolvedModel, changes: Mapping[str, Any]) -> None:
    if unknown := sorted(changes.keys() - model.info.settings.keys()):
        raise unknown_name(f"{model.spec.name} setting", unknown[0], model.info.settings)
