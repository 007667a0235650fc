"""Defaults that came from tuning. They are kept by model and task, in one file beside the models' own."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench.cache import write_bytes
from bench.errors import InputError
from bench.registry.specs import ModelSpec

_FILE = "tuned-defaults.json"


@dataclass(frozen=True)
class TunedDefaults:
    settings: dict[str, Any]
    """They replace the values in the model's class, in the `default` preset."""
    data_digest: str
    protocol: str
    validation_end: int
    """The time of the last check-in that had a say in the choice."""
    effort: dict[str, Any]
    data_identity: str = ""
    """A hash of who went where and when, which stays the same in an export with other columns."""
    problem: str = ""
    """The digest of the problem that they were chosen on. They may always serve that one."""


def tuned_defaults(spec: ModelSpec) -> dict[str, TunedDefaults]:
    """By the task that a fit is for."""
    return _read(defaults_file(spec)).get(spec.name, {})


def store_defaults(spec: ModelSpec, task: str, defaults: TunedDefaults) -> None:
    known = _read(path := defaults_file(spec))
    known.setdefault(spec.name, {})[task] = defaults
    write_bytes(path, f"{json.dumps(known, indent=2, sort_keys=True, default=asdict)}\n".encode())


def defaults_file(spec: ModelSpec) -> Path:
    return spec.file.with_name(_FILE)


def _read(path: Path) -> dict[str, dict[str, TunedDefaults]]:
    try:
        models = json.loads(path.read_bytes())
        return {name: {task: TunedDefaults(**each) for task, each in tasks.items()} for name, tasks in models.items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read: {error}. Mend it, or delete it and adopt again.") from error
