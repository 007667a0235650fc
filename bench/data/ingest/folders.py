"""From a file, a folder or a DataFrame to the tables of a log."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from bench.data.ingest.columns import Header
from bench.data.ingest.delimited import find_header, read_delimited
from bench.data.ingest.files import encoding_of, format_suffix
from bench.data.ingest.formats import READERS
from bench.data.ingest.parts import find_part_files
from bench.data.ingest.tables import checkins_layout, read_checkins, read_friends, read_part_files
from bench.data.ingest.yelp import is_yelp, read_yelp
from bench.data.log import Tables
from bench.data.reading import Reading
from bench.data.source import Source
from bench.errors import InputError


def read_tables(table: Path | pd.DataFrame, source: Source, reading: Reading) -> Tables:
    if isinstance(table, Path) and table.is_dir():
        return _read_folder(table, source, reading)
    if isinstance(table, Path) and is_yelp(table):
        return read_yelp(table, source, reading)
    check_no_city(source)
    return read_checkins(table, source, reading)


def check_no_city(source: Source) -> None:
    if source.city:
        raise InputError("--city applies to Yelp's files only. Choose an area of other data with --bbox.")


def _read_folder(folder: Path, source: Source, reading: Reading) -> Tables:
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~$")))
    if source.pois is None:
        source = replace(source, pois=_named(files, "pois"))
    table = _named(files, "checkins") or next(filter(is_yelp, files), None) or _recognised(folder, files, source)
    if isinstance(table, Path):
        rows, friends = read_tables(table, source, reading)
    else:
        check_no_city(source)
        rows, friends = read_part_files(table, source, reading), None
    if friends is None and (path := _named(files, "friends")):
        friends = read_friends(path, source, reading)
    return rows, friends


def _named(files: list[Path], stem: str) -> Path | None:
    found = [path for path in files if path.name.lower().partition(".")[0] == stem]
    tables = [path for path in found if format_suffix(path) in READERS]
    if len(tables) > 1:
        raise InputError(f"{tables[0].parent} has both {tables[0].name} and {tables[1].name}. Keep one of them.")
    return next(iter(tables or found), None)


def _recognised(folder: Path, files: list[Path], source: Source) -> Path | dict[int, Path]:
    """The one file of check-ins, or that of each part. A whole table with a split of its own goes before the parts."""
    readers = {path: _reader_of(path) for path in files}
    headers = {path: _header_of(path, source) for path, read in readers.items() if read is read_delimited}
    others = [path for path, read in readers.items() if read not in (None, read_delimited)]
    checkins = [path for path, header in headers.items() if header]
    parts = find_part_files([*checkins, *others])
    whole = [path for path in checkins if path not in parts.values()]
    if parts and not any("split" in header.positions for path in whole if (header := headers[path])):
        return parts
    if len(whole) == 1:
        return whole[0]
    if whole:
        raise InputError(
            f"{folder} has check-ins in both {whole[0].name} and {whole[1].name}. Name the file that is meant."
        )
    # Reading them says why they were not recognised.
    if parts := find_part_files([path for path, read in readers.items() if read]):
        return parts
    raise InputError(
        f"{folder} has no checkins.csv. It needs one, with the columns user, poi and time, or else files with "
        "train and test in their names."
    )


def _reader_of(path: Path) -> object:
    """None for a file that is no table, such as an archive of several."""
    try:
        return READERS.get(format_suffix(path))
    except InputError:
        return None


def _header_of(path: Path, source: Source) -> Header | None:
    try:
        return find_header(path, checkins_layout(source), source.encoding or encoding_of(path))[0]
    except InputError:
        return None
