"""From what the user gave as `--dataset` to a log, labelled with what it is."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from bench.cache import cache_dir
from bench.data.builtin import OFFICIAL, SUMMARIES, Official
from bench.data.demo import simulate_city
from bench.data.download import download
from bench.data.files import stem_of
from bench.data.foursquare import read_foursquare
from bench.data.hashing import digest
from bench.data.log import Log, Tables, build_log
from bench.data.parts import find_part_files
from bench.data.reading import Reading
from bench.data.snap import read_snap
from bench.data.source import Source, TableLike
from bench.data.tables import find_table, read_checkins, read_friends, read_part_files
from bench.data.yelp import read_yelp
from bench.errors import InputError, NoCheckinsError, UnavailableDataError, unknown_name

Origin = Literal["official", "not the official rows", "public data", "simulated", "own data"]
_LAYOUTS = {
    "dataset_TSMC2014_*.txt*": read_foursquare,
    "loc-*_totalCheckins.txt*": read_snap,
    "yelp_academic_dataset_review.json*": read_yelp,
}
_ANTARCTIC = -62


@dataclass(frozen=True)
class Dataset:
    name: str
    origin: Origin
    log: Log
    path: Path | None = None
    reading: Reading = field(default_factory=Reading)
    official: str = ""
    """The built-in dataset that it was asked for as, or whose rows it has. A file's name has no say in this."""
    keeps_friends: bool = False
    """Whether no protocol leaves out its undated friendships, as for simulated ones, which are older than the log."""

    @property
    def pipeline(self) -> str:
        """Whose steps the `published` protocol takes for `next`."""
        return OFFICIAL[self.official].pipeline if self.official else Official.pipeline

    @property
    def checkins_files(self) -> list[Path]:
        """The files that hold the check-ins, also where the dataset is a folder."""
        tables = (Path(name) for name, roles in self.reading.columns.items() if {"user", "poi"} <= roles.keys())
        return [path.absolute() for path in tables if path.is_file()]


def load_dataset(source: "Source | TableLike", data_dir: str | Path | None = None, quietly: bool = False) -> Dataset:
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
        for remark in (*(f"Skipped {fault}" for fault in dataset.reading.skipped), *dataset.reading.remarks):
            logging.getLogger("poimark").warning("%s", remark)
    return dataset


def _load(source: Source, reading: Reading) -> Dataset:
    given = "nyc" if source.dataset is None else source.dataset
    if isinstance(given, pd.DataFrame):
        return _recognised(Dataset("frame", "own data", _read(given, source, reading), None, reading))
    name = str(given).lower()
    data_dir = source.data_dir or os.environ.get("POIMARK_DATA")
    folder = Path(data_dir).expanduser() if data_dir else None
    if name == "demo":
        if source.conventions.keys() - {"bbox"} or source.pois is not None:
            raise InputError("`demo` is not read from a file, so of the options for reading only --bbox applies.")
        return Dataset("demo", "simulated", simulate_city(), keeps_friends=True)
    if name in OFFICIAL:
        log = _read(path := _locate(name, OFFICIAL[name], folder), source, reading)
        return Dataset(name, _origin(log, OFFICIAL[name]), log, path, reading, official=name)
    log = _read(path := _existing_path(Path(given).expanduser(), folder), source, reading)
    name = path.resolve().name if path.is_dir() else stem_of(path)
    return _recognised(Dataset(name, "own data", log, path, reading))


def _recognised(dataset: Dataset) -> Dataset:
    """The rows of an official dataset are that dataset, however they arrive. A DataFrame keeps its name."""
    for name, official in OFFICIAL.items():
        if official.rows == len(dataset.log) and official.identity == dataset.log.identity:
            return replace(dataset, name=name if dataset.path else dataset.name, origin="official", official=name)
    return dataset


def _with_friends_before(dataset: Dataset, day: str) -> Dataset:
    log = dataset.log
    if not len(log.friends):
        raise InputError(f"--friends-before dates friendships, and '{dataset.name}' has none.")
    latest = np.datetime64(day, "s").astype(np.int64) - 1
    return replace(dataset, log=replace(log, friend_time=np.minimum(log.friend_time, latest)))


def _origin(log: Log, official: Official) -> Origin:
    if official.rows is None:
        return "public data"
    is_official = len(log) == official.rows and official.identity in (None, log.identity)
    return "official" if is_official else "not the official rows"


def _existing_path(path: Path, data_dir: Path | None) -> Path:
    for candidate in [path, *([data_dir / path] if data_dir else [])]:
        if candidate.exists():
            return candidate
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file or folder {path}.")
    raise InputError(f"{unknown_name('dataset', str(path), SUMMARIES)} Or give the path of a file or folder.")


def _read(table: "Path | pd.DataFrame", source: Source, reading: Reading) -> Log:
    rows, friends = _tables(table, source, reading)
    pa.default_memory_pool().release_unused()
    if not len(rows):
        raise NoCheckinsError(f"{table if isinstance(table, Path) else 'The DataFrame'} has no check-ins.")
    return build_log(rows, friends)


def _tables(table: "Path | pd.DataFrame", source: Source, reading: Reading) -> Tables:
    if isinstance(table, Path) and table.is_dir():
        return _tables_of_folder(table, source, reading)
    read = _reader_of(table, source)
    if read:
        return read(table, source, reading)
    return read_checkins(table, source, reading), None


def _tables_of_folder(folder: Path, source: Source, reading: Reading) -> Tables:
    if source.pois is None:
        source = replace(source, pois=find_table(folder, "pois"))
    public = [path for pattern in _LAYOUTS for path in folder.glob(pattern)]
    table = find_table(folder, "checkins") or (public[0] if len(public) == 1 else None)
    if read := _reader_of(table, source):
        return read(table, source, reading)
    if table:
        rows = read_checkins(table, source, reading)
    elif part_files := find_part_files(folder):
        rows = read_part_files(part_files, source, reading)
    else:
        raise InputError(
            f"{folder} has no checkins.csv. It needs one, with the columns user, poi and time, or else files with "
            "train and test in their names."
        )
    friends = find_table(folder, "friends")
    return rows, friends and read_friends(friends, source, reading)


def _reader_of(table: "Path | pd.DataFrame | None", source: Source) -> Callable[..., Tables] | None:
    """The reader of a public dataset's own layout, if the table has one."""
    layouts = (read for pattern, read in _LAYOUTS.items() if isinstance(table, Path) and table.match(pattern))
    read = next(layouts, None)
    if source.city and read is not read_yelp:
        raise InputError("--city applies to Yelp's files only. Choose an area of other data with --bbox.")
    return read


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
    return _recognised(replace(dataset, name=name, origin=origin, log=log.only(inside), official=""))


def _locate(name: str, official: Official, data_dir: Path | None) -> Path:
    cached = cache_dir() / official.file_name
    wanted = data_dir / official.file_name if data_dir else cached
    for path in (wanted, wanted.with_name(wanted.name.removesuffix(".gz")), cached):
        if path.exists():
            return path
    by_hand = f"Take {official.file_name} from {official.page} and save it as {wanted}."
    if not official.archives:
        raise UnavailableDataError(
            f"The dataset '{name}' is not on this machine, and its terms allow no automatic download. {by_hand} "
            "Put the files of businesses and users beside it."
        )
    try:
        for archive in official.archives:
            download(archive, cached.parent)
    except UnavailableDataError as failures:
        raise UnavailableDataError(
            f"The dataset '{name}' is not on this machine, and could not be downloaded: {failures}. {by_hand}"
        ) from failures
    return cached
