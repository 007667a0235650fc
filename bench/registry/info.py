"""What a model says of itself once it is imported, as plain data that can be stored."""

import inspect
import json
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

lazy from pydantic import ValidationError

from bench.errors import InputError, unknown_name
from bench.protocol.tasks import TASKS
from bench.registry.defaults import defaults_file, tuned_defaults
from bench.registry.specs import ModelSpec, find_model
from bench.registry.watching import watch
lazy from bench.kit import Model, Settings

PRESETS = ("default", "paper")
_OURS = ("bench.", "poimark_")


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
    title: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """For a user's model, the files that importing it and resolving its settings read."""

    @classmethod
    def unknown(cls) -> ModelInfo:
        """That of a model that could not be imported."""
        return cls(list(TASKS), 0, {}, {}, "", "", True, {}, {}, {}, uses_gpu=False)


def check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)


def describe(
    spec: ModelSpec, preset: str, changes: Mapping[str, Any], task: str = "", has_tuned_defaults: bool = True
) -> ModelInfo:
    """Import the model and resolve its settings, by default for its main task. It ignores changes that it lacks."""
    declared = spec.load().tasks
    kind = settings_class(spec)
    if unknown := sorted(set(declared) - set(TASKS)):
        raise unknown_name(f"task of {spec.name}", unknown[0], TASKS)
    base: Mapping[str, Any] = {}
    if preset == "paper":
        base = kind.paper
    elif has_tuned_defaults:
        base = _tuned_for(spec, task or next(iter(declared), "next"), kind)
    model = build_model(spec, {**base, **{key: value for key, value in changes.items() if key in kind.model_fields}})
    settings = model.settings.model_dump(mode="json")
    unchanged = build_model(spec, base).settings.model_dump(mode="json")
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
        title=str(model.title),
        **as_json(facts),
    )


def describe_with_files(spec: ModelSpec, *arguments: Any) -> ModelInfo:
    """`describe`, in a process that has not yet imported the model."""
    file_watch = watch(spec)
    return replace(describe(spec, *arguments), files=file_watch.files())


def as_json(value: Any) -> Any:
    """What a model has declared or returned, as plain JSON values. It may hold NumPy's or PyTorch's numbers."""

    def plain(odd: Any) -> Any:
        if hasattr(odd, "tolist"):
            return odd.tolist()
        return dict(odd) if isinstance(odd, Mapping) else list(odd)

    return json.loads(json.dumps(value, default=plain))


def _tuned_for(spec: ModelSpec, task: str, kind: type[Settings]) -> dict[str, Any]:
    found = tuned_defaults(spec).get(TASKS[task].fitted_for)
    settings = found.settings if found else {}
    if lost := sorted(settings.keys() - kind.model_fields.keys()):
        raise InputError(f"{defaults_file(spec)} sets {lost[0]}, which {spec.name} no longer has. Remove it there.")
    return settings


def settings_class(spec: ModelSpec) -> type[Settings]:
    """The class that the model names by annotating `settings`."""
    model = spec.load()
    if inspect.isclass(assigned := getattr(model, "settings", None)):
        raise InputError(f"In {model.__name__}, write `settings: {assigned.__name__}`, with a colon in place of the =.")
    kind = spec.packed.settings if spec.packed else typing.get_type_hints(model)["settings"]
    if not (inspect.isclass(kind) and issubclass(kind, Settings)):
        name = getattr(kind, "__name__", kind)
        raise InputError(f"{name}, the settings of {model.__name__}, must be a subclass of bench.kit.Settings.")
    return kind


def describe_error(error: Exception) -> str:
    """An exception from a model's code, in one line. If the model lacks its settings class, it says so."""
    text = f"{type(error).__name__}: {error}"
    if not (isinstance(error, AttributeError) and isinstance(error.obj, Settings)):
        return text
    kinds = [Settings]
    for kind in kinds:
        kinds += kind.__subclasses__()
    fitting = [kind for kind in kinds if error.name in kind.model_fields and not kind.__module__.startswith(_OURS)]
    if fitting:
        return f"{text}. The model does not name its settings class. Add `settings: {fitting[-1].__name__}` to it."
    return f"{text}. Define it in a subclass of bench.kit.Settings, and name that in the model: `settings: MySettings`."


def build_model(spec: ModelSpec, settings: Mapping[str, Any]) -> Model:
    model = spec.load()
    if spec.member:
        settings = {**settings, "name": spec.member}
    try:
        return model(settings_class(spec)(**settings))
    except ValidationError as error:
        fault = error.errors()[0]
        setting = f"{fault['loc'][0]}={fault['input']}: " if fault["loc"] else ""
        reason = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"Bad setting for {spec.name}: {setting}{reason[0].lower()}{reason[1:]}.") from error


def build_retriever(model: Model) -> Model | None:
    """The model whose list a re-ranker reorders, with the settings in its class."""
    return build_model(find_model(name), {}) if (name := model.retriever()) else None
