"""The models of a request, with their settings resolved. They are imported in other processes."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from bench.data.hashing import digest
from bench.errors import InputError, unknown_name
from bench.registry import Entry
from bench.registry.defaults import tuned_defaults
from bench.registry.description import Description, describe_with_files
from bench.registry.files import are_found_here
from bench.registry.fingerprint import fingerprint, shared_fingerprint
from bench.registry.versions import code_of
from bench.run.processes import JobError, call_isolated
from bench.run.request import Request
from bench.run.store import Store


@dataclass(frozen=True)
class Contestant:
    entry: Entry
    description: Description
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
        return str(self.entry.file) if self.entry.search_path else ""


def enter_models(request: Request, store: Store) -> list[Contestant]:
    """Resolve every model's settings, so that a misspelt one fails before any training."""
    entered = [_enter(entry, named, request, store) for entry, named in request.entries().items()]
    contestants = [each for each in entered if each.tasks]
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


def described(entry: Entry, preset: str, changes: Mapping[str, Any], store: Store, task: str = "") -> Description:
    """Importing a model takes seconds, so a run whose results are all stored asks the store instead."""
    asked = repr([preset, task, sorted(changes.items()), tuned_defaults(entry)])
    surroundings = [] if entry.is_ours else [str(entry.file), str(Path.cwd()), *map(str, sys.path)]
    name = digest(entry.name, entry.attribute, fingerprint(entry), shared_fingerprint(), surroundings, asked)
    known = store.recall(name, lambda fields: Description(**fields))
    if known is not None and are_found_here(known.files, entry):
        return known
    try:
        description = call_isolated(describe_with_files, entry, preset, dict(changes), task)
    except JobError as error:
        raise InputError(f"{entry.file} could not be imported: {error}") from error
    store.remember(name, asdict(description))
    return description


def _enter(entry: Entry, named: bool, request: Request, store: Store) -> Contestant:
    try:
        description = described(entry, request.preset, request.changes, store)
    except InputError as error:
        if named or entry.is_ours:
            raise
        unknown = Description.unknown()
        return Contestant(entry, unknown, "", "", request.tasks_of(unknown.tasks, True)[:1], [], False, str(error))
    return Contestant(
        entry=entry,
        description=description,
        code=code_of(entry, description.retriever),
        fingerprint=fingerprint(entry),
        tasks=request.tasks_of(description.tasks, named),
        asked=[key for key in request.changes if key in description.settings],
        left_out=not (named or description.in_all),
    )
