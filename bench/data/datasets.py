"""From what the user gave as `--dataset` to a log, labelled with what it is."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bench.cache import cache_dir
from bench.data.builtin import OFFICIAL, SUMMARIES, Official
from bench.data.demo import simulate_city
from bench.data.download import download
from bench.data.foursquare import FILE_PATTERN, read_foursquare
from bench.data.log import Log
from bench.data.tables import read_folder, read_table
from bench.errors import InputError, UnavailableDataError, unknown_name

Origin = Literal["official", "not the official rows", "simulated", "own data"]


@dataclass(frozen=True)
class Dataset:
    name: str
    origin: Origin
    log: Log
    path: Path | None = None


def load_dataset(name_or_path: str | Path, data_dir: str | Path | None = None) -> Dataset:
    """Read a built-in dataset or a path. A built-in name wins over a path that is spelt the same."""
    name = str(name_or_path).lower()
    if name == "demo":
        return Dataset("demo", "simulated", simulate_city())
    data_dir = data_dir or os.environ.get("POIMARK_DATA")
    folder = Path(data_dir).expanduser() if data_dir else None
    if name in OFFICIAL:
        path = _locate(name, OFFICIAL[name], folder)
        log = _read(path)
        return Dataset(name, "official" if _is_official(log, OFFICIAL[name]) else "not the official rows", log, path)
    path = _existing_path(Path(name_or_path).expanduser(), folder)
    log = _read(path)
    for name, source in OFFICIAL.items():
        if source.identity == log.identity:
            return Dataset(name, "official", log, path)
    return Dataset(path.resolve().name if path.is_dir() else path.stem, "own data", log, path)


def _is_official(log: Log, source: Official) -> bool:
    return len(log) == source.rows and source.identity in (None, log.identity)


def _existing_path(path: Path, data_dir: Path | None) -> Path:
    for candidate in [path, *([data_dir / path] if data_dir else [])]:
        if candidate.exists():
            return candidate
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file or folder {path}.")
    raise InputError(f"{unknown_name('dataset', str(path), SUMMARIES)} Or give the path of a file or folder.")


def _read(path: Path) -> Log:
    if path.is_dir():
        log = read_folder(path)
    else:
        log = read_foursquare(path) if path.match(FILE_PATTERN) else read_table(path)
    if not len(log):
        raise InputError(f"{path} has no check-ins.")
    return log


def _locate(name: str, source: Official, data_dir: Path | None) -> Path:
    cached = cache_dir() / source.file_name
    wanted = data_dir / source.file_name if data_dir else cached
    for path in (wanted, cached):
        if path.exists():
            return path
    try:
        download(source.archive, cached.parent)
    except UnavailableDataError as failures:
        raise UnavailableDataError(
            f"The dataset '{name}' is not on this machine, and could not be downloaded: {failures}. "
            f"Take {source.file_name} from {source.archive.urls[0]} and save it as {wanted}."
        ) from failures
    return cached
