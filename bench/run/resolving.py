"""The models of a request, with their settings resolved. They are imported in other processes."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from bench.data.hashing import digest
from bench.errors import InputError, unknown_name
from bench.registry import ModelSpec
from bench.registry.defaults import tuned_defaults
from bench.registry.files import are_found_here
from bench.registry.fingerprint import fingerprint, shared_fingerprint
from bench.registry.info import ModelInfo, describe, describe_with_files
from bench.registry.versions import code_of
from bench.run.processes import JobError, call_isolated
from bench.run.request import Request, RequestedModel
from bench.run.store import Store

_HOW_TO_NAME_SETTINGS = "A model names its settings class with a line such as `settings: MySettings`."


@dataclass(frozen=True, eq=False)
class ResolvedModel:
    spec: ModelSpec
    info: ModelInfo
    """For its main task."""
    label: str
    preset: str
    changes: Mapping[str, Any]
    """The settings that the user gave, as far as it has them."""
    tasks: list[str]
    code: str = ""
    fingerprint: str = ""
    is_left_out: bool = False
    """Whether it is too slow for `--all`, and was not named."""
    fault: str = ""
    """Why a model that came in through `--all` could not be imported. Its jobs fail, and the others run."""


def resolve_models(request: Request, store: Store) -> list[ResolvedModel]:
    """Resolve every model's settings, so that a misspelt one fails before any training."""
    resolved = [_resolve(requested, store) for requested in request.requested_models()]
    models = [each for each in resolved if each.tasks]
    known = {key for model in models for key in model.info.settings}
    if unknown := sorted(request.changes.keys() - known):
        owner = "" if request.all_models else ", ".join(model.spec.name for model in models)
        raise _unknown_setting(owner, unknown[0], known)
    return models


def on_main_tasks(request: Request, models: list[ResolvedModel]) -> list[ResolvedModel]:
    """Each on its main task alone, unless the request names tasks."""
    if request.tasks or request.protocol.target_time:
        return models
    return [replace(model, tasks=model.info.tasks[:1]) for model in models]


def model_info(
    spec: ModelSpec,
    preset: str,
    changes: Mapping[str, Any],
    store: Store,
    task: str = "",
    has_tuned_defaults: bool = True,
) -> ModelInfo:
    """Importing a model takes seconds, so a run whose results are all stored asks the store instead."""
    if spec.is_debugged:
        return describe(spec, preset, changes, task, has_tuned_defaults)
    asked = repr([preset, task, sorted(changes.items()), has_tuned_defaults and tuned_defaults(spec)])
    surroundings = [] if spec.is_ours else [str(spec.file), str(Path.cwd()), *map(str, sys.path)]
    name = digest(spec.name, spec.attribute, fingerprint(spec), shared_fingerprint(), surroundings, asked)
    known = store.recall(name, lambda fields: ModelInfo(**fields))
    if known is not None and are_found_here(known.files, spec):
        return known
    try:
        info = call_isolated(describe_with_files, spec, preset, dict(changes), task, has_tuned_defaults)
    except JobError as error:
        raise InputError(f"{spec.name if spec.packed else spec.file} could not be imported: {error}") from error
    store.remember(name, asdict(info))
    return info


def _resolve(requested: RequestedModel, store: Store) -> ResolvedModel:
    spec = requested.spec
    label = requested.label
    preset = requested.preset
    try:
        info = model_info(spec, preset, requested.changes, store)
    except InputError as error:
        if requested.is_named or spec.is_ours:
            raise
        info = ModelInfo.unknown()
        return ResolvedModel(spec, info, label, preset, {}, requested.tasks_among(info.tasks)[:1], fault=str(error))
    if unknown := sorted(set(requested.own_changes) - info.settings.keys()):
        raise _unknown_setting(spec.name, unknown[0], set(info.settings))
    return ResolvedModel(
        spec=spec,
        info=info,
        label=label,
        preset=preset,
        changes={key: value for key, value in requested.changes.items() if key in info.settings},
        tasks=requested.tasks_among(info.tasks),
        code=code_of(spec, info.retriever),
        fingerprint=fingerprint(spec),
        is_left_out=not (requested.is_named or info.in_all),
    )


def _unknown_setting(owner: str, key: str, known: set[str]) -> InputError:
    error = unknown_name(f"{owner} setting".strip(), key, known)
    return error if known else InputError(f"{error} {_HOW_TO_NAME_SETTINGS}")
