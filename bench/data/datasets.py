"""From what the user gave as `--dataset` to a log, labelled with what it is."""

import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from bench.data.demo import simulate_city
from bench.data.download import locate
from bench.data.hashing import digest
from bench.data.ingest.files import stem_of
from bench.data.ingest.folders import check_no_city, read_tables
from bench.data.log import Log, Tables, build_log
from bench.data.reading import Reading
from bench.data.registry import DEMO, builtin_datasets, dataset_summaries, find_dataset, is_builtin
from bench.data.source import Source, TableLike
from bench.data.spec import DatasetSpec
from bench.errors import InputError, NoCheckinsError, unknown_name

Origin = Literal["official", "not the official rows", "public data", "simulated", "own data"]
_ANTARCTIC = -62


@dataclass(frozen=True)
class Dataset:
    name: str
    origin: Origin
    log: Log
    path: Path | None = None
    reading: Reading = field(default_factory=Reading)
    spec: DatasetSpec | None = None
    """The dataset that it was asked for as, or whose rows it has. A file's name has no say in this."""
    keeps_friends: bool = False
    """Whether no protocol leaves out its undated friendships, as for simulated ones, which are older than the log."""

    @property
    def pipeline(self) -> str:
        """Whose steps the `published` protocol takes for `next`."""
        return self.spec.pipeline if self.spec else DatasetSpec.pipeline

    @property
    def terms(self) -> str:
        return self.spec.terms if self.spec else ""

    @property
    def checkins_files(self) -> list[Path]:
        """The files that hold the check-ins, also where the dataset is a folder."""
        tables = (Path(name) for name, roles in self.reading.columns.items() if {"user", "poi"} <= roles.keys())
        return [path.absolute() for path in tables if path.is_file()]


def load_dataset(source: Source | TableLike, data_dir: str | Path | None = None, quietly: bool = False) -> Dataset:
    """Read a built-in dataset, a path or a DataFrame. A built-in name wins over a path that is spelt the same."""
    source = source if isinstance(source, Source) else Source(source, data_dir)
    dataset = _load(source, Reading())
    if source.city:
        dataset = replace(dataset, name=f"{dataset.name}-{'-'.join(source.city.lower().split())}")
    if source.bbox:
        dataset = _within(dataset, *source.bbox)
    if source.friends_before:
        dataset = _with_friends_before(dataset, source.friends_before)
    if (dataset.log.lat < _ANTARCTIC).mean() > 0.5:
        dataset.reading.remarks.append("Most positions lie in Antarctica, so lat and lon may be swapped.")
    if not quietly:
        reading = dataset.reading
        # Nobody chose the columns of a built-in dataset, so only `data` lists them.
        on_columns = (
            []
            if isinstance(source.dataset, str | None) and is_builtin(source.dataset or "nyc")
            else reading.on_columns()
        )
        for remark in dict.fromkeys(
            [*on_columns, *(f"Skipped {fault}" for fault in reading.skipped), *reading.remarks]
        ):
            logging.getLogger("poimark").warning("%s", remark)
    return dataset


def _load(source: Source, reading: Reading) -> Dataset:
    given = "nyc" if source.dataset is None else source.dataset
    if isinstance(given, pd.DataFrame):
        log = _as_log(read_tables(given, source, reading), "The DataFrame")
        return _recognised(Dataset("frame", "own data", log, None, reading))
    data_dir = source.data_dir or os.environ.get("POIMARK_DATA")
    folder = Path(data_dir).expanduser() if data_dir else None
    if str(given).lower() == DEMO:
        if source.conventions.keys() - {"bbox"} or source.pois is not None:
            raise InputError("`demo` is not read from a file, so of the options for reading only --bbox applies.")
        return Dataset(DEMO, "simulated", simulate_city(), keeps_friends=True)
    if spec := find_dataset(given):
        return _load_spec(spec, folder, source, reading)
    path = _existing_path(Path(given).expanduser(), folder)
    log = _as_log(read_tables(path, source, reading), str(path))
    return _recognised(Dataset(path.resolve().name if path.is_dir() else stem_of(path), "own data", log, path, reading))


def _load_spec(spec: DatasetSpec, data_dir: Path | None, source: Source, reading: Reading) -> Dataset:
    if spec.read:
        check_no_city(source)
    paths = locate(spec, data_dir)
    source = replace(source, columns={**spec.columns, **source.columns})
    tables = spec.read(paths, source, reading) if spec.read else read_tables(paths[0], source, reading)
    log = _as_log(tables, str(paths[0]))
    return Dataset(spec.name, _origin(log, spec), log, paths[0], reading, spec)


def _as_log(tables: Tables, name: str) -> Log:
    rows, friends = tables
    pa.default_memory_pool().release_unused()
    if not len(rows):
        raise NoCheckinsError(f"{name} has no check-ins.")
    return build_log(rows, friends)


def _recognised(dataset: Dataset) -> Dataset:
    """The rows of an official dataset are that dataset, however they arrive. A DataFrame keeps its name."""
    for spec in builtin_datasets().values():
        if spec.rows == len(dataset.log) and spec.identity == dataset.log.identity:
            return replace(dataset, name=spec.name if dataset.path else dataset.name, origin="official", spec=spec)
    return dataset


def _with_friends_before(dataset: Dataset, day: str) -> Dataset:
    log = dataset.log
    if not len(log.friends):
        raise InputError(f"--friends-before dates friendships, and '{dataset.name}' has none.")
    latest = np.datetime64(day, "s").astype(np.int64) - 1
    return replace(dataset, log=replace(log, friend_time=np.minimum(log.friend_time, latest)))


def _origin(log: Log, spec: DatasetSpec) -> Origin:
    if spec.rows is None:
        return "public data"
    is_official = len(log) == spec.rows and spec.identity in (None, log.identity)
    return "official" if is_official else "not the official rows"


def _existing_path(path: Path, data_dir: Path | None) -> Path:
    for candidate in [path, *([data_dir / path] if data_dir else [])]:
        if candidate.exists():
            return candidate
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file or folder {path}.")
    raise InputError(f"{unknown_name('dataset', str(path), dataset_summaries())} Or give the path of a file or folder.")


def _within(dataset: Dataset, south: float, west: float, north: float, east: float) -> Dataset:
    """A box whose west lies east of its east crosses the date line."""
    log = dataset.log
    across = (west <= log.lon) & (log.lon <= east) if west <= east else (west <= log.lon) | (log.lon <= east)
    inside = across & (south <= log.lat) & (log.lat <= north)
    if not inside.any():
        raise InputError(f"No check-in of '{dataset.name}' lies in --bbox, which takes SOUTH,WEST,NORTH,EAST.")
    if inside.all():
        return dataset
    dataset.reading.remarks.append(f"--bbox leaves out {np.count_nonzero(~inside):,} of {len(log):,} check-ins.")
    origin = "public data" if dataset.origin == "official" else dataset.origin
    name = f"{dataset.name}-box-{digest(np.array([south, west, north, east], float))[:4]}"
    return _recognised(replace(dataset, name=name, origin=origin, log=log.only(inside), spec=None))
