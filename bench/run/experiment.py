"""A paper's whole experiment as one TOML file: datasets, protocols, seeds, and models with their own settings."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from bench.data.registry import expand_groups, is_builtin
from bench.data.source import Source, TableLike
from bench.errors import InputError, unknown_name
from bench.protocol.protocol import Protocol
from bench.protocol.registry import DEFAULT_PROTOCOL, find_protocol
from bench.run.request import ModelChoice, Request

_IN_THE_FILE = ("models", "all_models", "tasks", "protocol", "seeds", "preset", "changes", "label")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Dataset(_Section):
    name: str = Field(validation_alias=AliasChoices("name", "path"))
    columns: dict[str, str] = {}
    pois: str | None = None
    timezone: str | None = None
    times_are: str | None = None
    dates: str | None = None
    city: str | None = None
    bbox: list[float] | None = None
    friends_before: str | None = None
    header: str | list[str] = []
    encoding: str | None = None
    skip_broken: bool = False


class _Protocol(_Section):
    name: str = Field(validation_alias=AliasChoices("name", "path"))
    min_poi_checkins: int | None = None
    target_time: bool = False
    core: int | None = None
    negatives: int | None = None
    folds: int | None = None


class _Model(_Section):
    name: str = Field(validation_alias=AliasChoices("name", "model", "path"))
    label: str = ""
    preset: str = ""
    settings: dict[str, Any] = {}
    tasks: list[str] = []


class _Experiment(_Section):
    models: list[_Model] = Field(min_length=1)
    datasets: list[_Dataset] = Field(min_length=1)
    protocols: list[_Protocol] = Field([_Protocol(name=DEFAULT_PROTOCOL)], min_length=1)
    tasks: list[str] = []
    seeds: int = 1
    preset: str = "default"
    settings: dict[str, Any] = {}
    untuned: bool = False

    @field_validator("models", "datasets", "protocols", mode="before")
    @classmethod
    def _names_as_tables(cls, listed: Any) -> Any:
        """A bare name stands for a table that has only `name`."""
        return (
            [{"name": each} if isinstance(each, str) else each for each in listed]
            if isinstance(listed, list)
            else listed
        )


def expand(request: Request, datasets: Sequence[TableLike]) -> list[Request]:
    """One request for each dataset; or those of the experiment file, if that is what stands in place of the models."""
    files = [each for each in request.models if isinstance(each, str | Path) and str(each).lower().endswith(".toml")]
    if not files:
        return request.on_each(datasets)
    plain = Request(models=files[:1], tasks=[])
    chosen = [name for name in _IN_THE_FILE if getattr(request, name) != getattr(plain, name)]
    if (
        chosen
        or datasets
        or request.source.conventions
        or request.source.pois is not None
        or request.source.friends_before
    ):
        raise InputError(
            f"{files[0]} sets the models, datasets, protocols, tasks, seeds and settings. Give no others beside it."
        )
    how = {name: getattr(request, name) for name in ("force", "leak_guard", "save_top", "debug")}
    return [
        replace(each, **how, tuned=each.tuned and request.tuned)
        for each in read_experiment(Path(files[0]), request.source.data_dir)
    ]


def read_experiment(path: Path, data_dir: str | Path | None) -> list[Request]:
    """A request for each dataset and protocol. Paths in the file start from its own folder."""
    path = path.expanduser()
    experiment = _parse(path)
    folder = path.parent
    models = [
        ModelChoice(_file_or_name(each.name, folder), each.label, each.preset, each.settings, each.tasks)
        for each in experiment.models
    ]
    protocols = [_protocol(each, folder) for each in experiment.protocols]
    datasets = [
        each.model_copy(update={"name": name}) for each in experiment.datasets for name in expand_groups([each.name])
    ]
    sources = [_source(each, folder, data_dir) for each in datasets]
    return [
        Request(
            models=models,
            source=source,
            protocol=protocol,
            tasks=experiment.tasks,
            seeds=experiment.seeds,
            preset=experiment.preset,
            changes=experiment.settings,
            tuned=not experiment.untuned,
        )
        for source in sources
        for protocol in protocols
    ]


def _parse(path: Path) -> _Experiment:
    try:
        return _Experiment(**tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read the experiment {path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from error
    except ValidationError as error:
        raise InputError(f"{path}: {_first_fault(error)}") from error


def _first_fault(error: ValidationError) -> str:
    """A misspelt key goes first, since it also leaves the right one missing."""
    fault = max(error.errors(), key=lambda each: each["type"] == "extra_forbidden")
    *section, key = fault["loc"]
    if fault["type"] == "extra_forbidden":
        sections: dict[object, type[_Section]] = {"models": _Model, "datasets": _Dataset, "protocols": _Protocol}
        kind = sections[section[0]] if section else _Experiment
        return str(unknown_name(f"key in {section[0]}" if section else "key", str(key), kind.model_fields))
    where = ", ".join(f"entry {each + 1}" if isinstance(each, int) else each for each in fault["loc"])
    return f"{where}: {fault['msg'].lower()}."


def _file_or_name(name: str, folder: Path) -> str:
    return str(folder / Path(name).expanduser()) if name.lower().endswith(".py") else name


def _protocol(given: _Protocol, folder: Path) -> Protocol:
    return find_protocol(_file_or_name(given.name, folder)).with_options(**given.model_dump(exclude={"name"}))


def _source(given: _Dataset, folder: Path, data_dir: str | Path | None) -> Source:
    beside = folder / Path(given.name).expanduser()
    is_beside = not is_builtin(given.name) and beside.exists()
    return Source(
        dataset=beside if is_beside else given.name,
        data_dir=data_dir,
        pois=given.pois and folder / Path(given.pois).expanduser(),
        **given.model_dump(exclude={"name", "pois"}),
    )
