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
from bench.registry.info import ModelInfo, describe_with_files
from bench.registry.versions import code_of
from bench.run.processes import JobError, call_isolated
from bench.run.request import Request
from bench.run.store import Store


@dataclass(frozen=True)
class ResolvedModel:
    spec: ModelSpec
    info: ModelInfo
    """For its main task."""
    code: str
    fingerprint: str
    tasks: list[str]
    asked: list[str]
    """The settings that the user gave."""
    left_out: bool
    """Whether it is too slow for `--all`, and was not named."""
    fault: str = ""
    """Why a model that came in through `--all` could not be imported. Its jobs fail, and the others run."""

    @property
    def source(self) -> str:
        """The path of a user's model file."""
        return str(self.spec.file) if self.spec.search_path else ""


def resolve_models(request: Request, store: Store) -> list[ResolvedModel]:
    """Resolve every model's settings, so that a misspelt one fails before any training."""
    entered = [_enter(spec, named, request, store) for spec, named in request.specs().items()]
    resolved_models = [each for each in entered if each.tasks]
    known = {key for resolved in resolved_models for key in resolved.info.settings}
    for key in request.changes.keys() - known:
        names = ", ".join(resolved.spec.name for resolved in resolved_models)
        raise unknown_name("setting" if request.all_models else f"{names} setting", key, known)
    return resolved_models


def on_main_tasks(request: Request, resolved_models: list[ResolvedModel]) -> list[ResolvedModel]:
    """Each on its main task alone, unless the request names tasks."""
    if request.tasks or request.protocol.target_time:
        return resolved_models
    return [replace(model, tasks=model.info.tasks[:1]) for model in resolved_models]


def described(spec: ModelSpec, preset: str, changes: Mapping[str, Any], store: Store, task: str = "") -> ModelInfo:
    """Importing a model takes seconds, so a run whose results are all stored asks the store instead."""
    asked = repr([preset, task, sorted(changes.items()), tuned_defaults(spec)])
    surroundings = [] if spec.is_ours else [str(spec.file), str(Path.cwd()), *map(str, sys.path)]
    name = digest(spec.name, spec.attribute, fingerprint(spec), shared_fingerprint(), surroundings, asked)
    known = store.recall(name, lambda fields: ModelInfo(**fields))
    if known is not None and are_found_here(known.files, spec):
        return known
    try:
        info = call_isolated(describe_with_files, spec, preset, dict(changes), task)
    except JobError as error:
        raise InputError(f"{spec.file} could not be imported: {error}") from error
    store.remember(name, asdict(info))
    return info


def _enter(spec: ModelSpec, named: bool, request: Request, store: Store) -> ResolvedModel:
    try:
        info = described(spec, request.preset, request.changes, store)
    except InputError as error:
        if named or spec.is_ours:
            raise
        unknown = ModelInfo.unknown()
        return ResolvedModel(spec, unknown, "", "", request.tasks_of(unknown.tasks, True)[:1], [], False, str(error))
    return ResolvedModel(
        spec=spec,
        info=info,
        code=code_of(spec, info.retriever),
        fingerprint=fingerprint(spec),
        tasks=request.tasks_of(info.tasks, named),
        asked=[key for key in request.changes if key in info.settings],
        left_out=not (named or info.in_all),
    )
