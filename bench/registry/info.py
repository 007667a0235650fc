"""What a model says of itself once it is imported, as plain data that can be stored."""

import json
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, unknown_name
from bench.protocol.options import FITTED_FOR, TASKS
from bench.registry.defaults import defaults_file, tuned_defaults
from bench.registry.specs import ModelSpec, find_model
from bench.registry.watching import watch

if TYPE_CHECKING:
    from bench.kit import Model, Settings

PRESETS = ("default", "paper")


@dataclass(frozen=True)
class ModelInfo:
    tasks: list[str]
    cost: float
    settings: dict[str, Any]
    """Every setting, after the preset and the user's changes."""
    changed: dict[str, Any]
    """Those that differ from the preset."""
    note: str
    retriever: str
    in_all: bool
    published: dict[str, dict[str, float]]
    ablations: dict[str, dict[str, Any]]
    sweeps: dict[str, dict[str, list[Any]]]
    uses_gpu: bool
    published_with_target_time: bool = False
    files: dict[str, str] = field(default_factory=dict)
    """For a user's model, the files that importing it and resolving its settings read."""

    @classmethod
    def unknown(cls) -> "ModelInfo":
        """That of a model that could not be imported."""
        return cls(list(TASKS), 0, {}, {}, "", "", True, {}, {}, {}, uses_gpu=False)


def check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)


def describe(spec: ModelSpec, preset: str, changes: Mapping[str, Any], task: str = "") -> ModelInfo:
    """Import the model and resolve its settings, by default for its main task. It ignores changes that it lacks."""
    declared, kind = spec.load().tasks, settings_class(spec.load())
    for unknown in set(declared) - set(TASKS):
        raise unknown_name(f"task of {spec.name}", unknown, TASKS)
    base = dict(kind.paper) if preset == "paper" else _tuned_for(spec, task or next(iter(declared), "next"), kind)
    model = build_model(spec, base | {key: value for key, value in changes.items() if key in kind.model_fields})
    settings, unchanged = (
        model.settings.model_dump(mode="json"),
        build_model(spec, base).settings.model_dump(mode="json"),
    )
    facts = {name: getattr(model, name) for name in ("tasks", "published", "ablations", "sweeps")}
    return ModelInfo(
        cost=float(model.cost),
        settings=settings,
        changed={key: value for key, value in settings.items() if value != unchanged[key]},
        note=str(model.note() or ""),
        retriever=str(model.retriever() or ""),
        in_all=bool(model.in_all),
        uses_gpu=bool(model.uses_gpu),
        published_with_target_time=bool(model.published_with_target_time),
        **as_json(facts),
    )


def describe_with_files(spec: ModelSpec, preset: str, changes: Mapping[str, Any], task: str) -> ModelInfo:
    """`describe`, in a process that has not yet imported the model."""
    file_watch = watch(spec)
    return replace(describe(spec, preset, changes, task), files=file_watch.files())


def as_json(value: Any) -> Any:
    """What a model has declared or returned, as plain JSON values. It may hold NumPy's or PyTorch's numbers."""

    def plain(odd: Any) -> Any:
        if hasattr(odd, "tolist"):
            return odd.tolist()
        return dict(odd) if isinstance(odd, Mapping) else list(odd)

    return json.loads(json.dumps(value, default=plain))


def _tuned_for(spec: ModelSpec, task: str, kind: "type[Settings]") -> dict[str, Any]:
    found = tuned_defaults(spec).get(FITTED_FOR[task])
    settings = found.settings if found else {}
    for key in settings.keys() - kind.model_fields.keys():
        raise InputError(f"{defaults_file(spec)} sets {key}, which {spec.name} no longer has. Remove it there.")
    return settings


def settings_class(model: "type[Model]") -> "type[Settings]":
    return typing.get_type_hints(model)["settings"]


def build_model(spec: ModelSpec, settings: Mapping[str, Any]) -> "Model":
    from pydantic import ValidationError

    model = spec.load()
    if spec.member:
        settings = {**settings, "name": spec.member}
    try:
        return model(settings_class(model)(**settings))
    except ValidationError as error:
        fault = error.errors()[0]
        setting = f"{fault['loc'][0]}={fault['input']}: " if fault["loc"] else ""
        reason = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"Bad setting for {spec.name}: {setting}{reason[0].lower()}{reason[1:]}.") from error


def build_retriever(model: "Model") -> "Model | None":
    """The model whose list a re-ranker reorders, with the settings in its class."""
    return build_model(find_model(name), {}) if (name := model.retriever()) else None
