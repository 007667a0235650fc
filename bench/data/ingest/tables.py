"""A user's own data: a table of check-ins, with one of places and one of friends if there are any."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.ingest import layouts
from bench.data.ingest.cells import Cells, as_ids, categorical
from bench.data.ingest.columns import PAIRS, Layout, plain_name
from bench.data.ingest.dates import DAY, read_clocks
from bench.data.ingest.files import file_beside
from bench.data.ingest.formats import read_cells
from bench.data.ingest.layouts import KnownLayout
from bench.data.ingest.parts import read_parts, with_ignored_rows_placed
from bench.data.ingest.positions import read_positions
from bench.data.ingest.times import read_times
from bench.data.log import UNDATED, Tables
from bench.data.reading import Reading
from bench.data.source import Source, TableLike
from bench.errors import InputError

_DETAILS = ("lat", "lon", "category", "category_id", "name")
_ONLY_USER = "me"
_LISTED_NAMES = re.compile(r"""['"]name['"]: u?(['"])(.*?)\1\s*[;,}]""")


def checkins_layout(source: Source) -> Layout:
    optional = ("date", "local_time", "offset", *_DETAILS, *PAIRS, "rating", "split", "trajectory")
    return Layout(("user", "poi", "time"), optional, source.columns, layouts.CHECKINS, source.header, source.encoding)


def places_layout(columns: Mapping[str, str], encoding: str | None = None) -> Layout:
    return Layout(("poi",), (*_DETAILS, *PAIRS), columns, layouts.PLACES, encoding=encoding)


def read_checkins(table: TableLike, source: Source, reading: Reading, known: KnownLayout | None = None) -> Tables:
    """With the places and friends that its layout keeps in files beside it. `known` spares recognising the layout."""
    layout = checkins_layout(source)
    if known and not source.header:
        layout = replace(layout, header=known.header, encoding=source.encoding or known.encoding)
    cells = read_cells(table, layout)
    if known:
        cells.header = replace(cells.header, known=known)
    beside = _files_beside(table, cells)
    places = read_places(beside.get("places") if source.pois is None else source.pois, source)
    rows = checkin_rows(cells, places, source, reading)
    if "categories" in beside and "category" not in rows:
        rows = _filled(rows, _listed_categories(beside["categories"], reading))
    _check_columns_used(source, reading)
    return rows, read_friends(beside["friends"], source, reading) if "friends" in beside else None


def _files_beside(table: TableLike, cells: Cells) -> dict[str, Path]:
    if isinstance(table, pd.DataFrame):
        return {}
    # RecBole's files are told by the types in their headers, which the names of roles leave out.
    is_atomic = any(name.strip().endswith(":token") for name in cells.header.columns)
    if is_atomic:
        cells.header = replace(cells.header, known=layouts.RECBOLE)
    wanted = cells.known.beside if cells.known else {}
    found = {kind: file_beside(Path(table).expanduser(), *pattern) for kind, pattern in wanted.items()}
    return {kind: path for kind, path in found.items() if path}


def _listed_categories(path: Path, reading: Reading) -> pd.DataFrame:
    """From a file with a row for each place and category."""
    cells = read_cells(path, Layout(("poi", "category"), known=layouts.CATEGORIES))
    rows = cells.frame[cells.settle(reading)].dropna().drop_duplicates().astype(object)
    return rows.sort_values("category").groupby("poi")[["category"]].agg("|".join).astype("category")


def _check_columns_used(source: Source, reading: Reading) -> None:
    """A later export for a saved model may lack what the model knows already."""
    used = {(role, plain_name(name)) for names in reading.columns.values() for role, name in names.items()}
    for role, name in source.columns.items():
        is_needed = role in ("user", "poi", "time", "date") or (role != "friend" and source.known_places is None)
        if name and is_needed and (role, plain_name(name)) not in used:
            raise InputError(f"--column {role}={name} names no column that could be used.")


def read_part_files(files: Mapping[int, Path], source: Source, reading: Reading) -> pd.DataFrame:
    """The rows of all the files, each with its file's part. The training file settles how dates are read."""
    frames = []
    for part, path in files.items():
        frames.append(read_checkins(path, source, reading)[0].assign(part=part))
        source = replace(source, dates=source.dates or reading.date_order)
    reading.unknown_part = ""
    rows = pd.concat(frames, ignore_index=True)
    if "category" in rows:
        rows["category"] = _in_one_spelling(categorical(rows["category"]))
    return rows


def read_places(table: TableLike | None, source: Source) -> Cells | None:
    return None if table is None else read_cells(table, places_layout(source.columns, source.encoding))


def read_friends(table: TableLike, source: Source, reading: Reading) -> pd.DataFrame:
    """Pairs for `build_log`, with the time by which each was made if the table has a column for that."""
    named = {role: name for role, name in source.columns.items() if role in ("user", "friend")}
    chosen = {"time": "since"} | {role: name for role, name in named.items() if name}
    cells = read_cells(
        table, Layout(("user", "friend"), ("time", "date"), chosen, layouts.FRIENDS, encoding=source.encoding)
    )
    rows = cells.frame[cells.settle(reading, source.skip_broken)]
    pairs = pd.DataFrame({end: as_ids(rows[end]) for end in ("user", "friend")}).assign(time=UNDATED)
    role = "date" if "date" in cells else "time"
    if role in cells and rows[role].notna().any():
        dated = Cells(cells.table, rows.loc[rows[role].notna(), [role]], cells.names)
        clocks = read_clocks(dated, source.dates or reading.date_order)
        # A bare date may mean the end of that day, in any zone.
        latest = clocks.wall - clocks.offset + np.where(clocks.has_zone, 0, 2 * DAY)
        pairs.loc[dated.frame.index, "time"] = np.where(
            dated.settle(Reading(skipped=reading.skipped), source.skip_broken), latest, UNDATED
        )
    return pairs


def checkin_rows(cells: Cells, places: Cells | None, source: Source, reading: Reading) -> pd.DataFrame:
    if cells.known and cells.known.has_unplaced_rows and "poi" in cells:
        cells = _without_unplaced(cells)
    rows = pd.DataFrame({"user": _users(cells), **_details(cells)})
    if "rating" in cells:
        rows["rating"] = cells.ratings()
    if "split" in cells:
        rows["part"] = read_parts(cells, reading)
    if "trajectory" in cells:
        rows["trajectory"] = as_ids(cells.frame["trajectory"])
    # The text is most of the memory, and only the times' is still needed.
    cells.frame = cells.frame[[role for role in ("time", "date", "local_time", "offset") if role in cells]]
    if "name" in rows and plain_name(cells.names["name"]) == "name" and not _names_places(rows):
        del rows["name"]
        cells.leave_unused("name")
    rows = with_places(rows, places, source, reading)
    lat, lon = (rows[name].to_numpy() if name in rows else np.full(len(rows), np.nan) for name in ("lat", "lon"))
    rows["time"], rows["offset"] = read_times(cells, lat, lon, source, reading)
    if "part" in rows:
        rows["part"] = with_ignored_rows_placed(rows)
    sound = cells.settle(reading, source.skip_broken)
    return rows if sound.all() else rows[sound]


def _without_unplaced(cells: Cells) -> Cells:
    is_placed = cells.frame["poi"].notna()
    if not is_placed.all():
        cells.remarks.append(f"{(~is_placed).sum():,} stays belong to no place, and were left out.")
    return replace(cells, frame=cells.frame[is_placed])


def _users(cells: Cells) -> pd.Series:
    if "user" in cells:
        return cells.ids("user")
    cells.remarks.append(
        f"There is no column of users, so all rows are taken to be one person's, called '{_ONLY_USER}'."
    )
    return pd.Series(_ONLY_USER, cells.frame.index, "category")


def _places_by_position(cells: Cells, positions: dict[str, pd.Series]) -> pd.Series:
    """Each distinct position is a place, whose id is `lat,lon`."""
    if not positions:
        raise InputError(
            f"{cells.table} has neither ids nor positions of places. Name a column with --column poi=NAME."
        )
    cells.remarks.append("There is no column of places, so each distinct position is taken to be one.")
    lat, lon = positions["lat"], positions["lon"]
    cells.reject(
        lat.isna(), next(role for role in ("lat", *PAIRS) if role in cells), "is no position, so the row has no place"
    )
    code, distinct = pd.factorize(lat.to_numpy() + 1j * lon.to_numpy())
    ids = [f"{point.real},{point.imag}" for point in distinct.tolist()]
    return pd.Series(pd.Categorical.from_codes(code, ids), lat.index)


def with_places(rows: pd.DataFrame, cells: Cells | None, source: Source, reading: Reading) -> pd.DataFrame:
    """The rows, with their blanks filled from the table of places, and then from what a saved model knows."""
    if cells is not None:
        reading.places = place_details(cells, reading, source.skip_broken)
        visited = rows["poi"].cat.categories.astype(str)
        if len(visited) and reading.places.index.intersection(visited).empty:
            raise InputError(f"{cells.table} lists none of the POIs of the check-ins, such as '{visited[0]}'.")
        rows = _filled(rows, reading.places)
    if source.known_places is not None:
        rows = _filled(rows, source.known_places.dropna(axis="columns", how="all"))
    return rows


def place_details(cells: Cells, reading: Reading, skips_broken: bool = False) -> pd.DataFrame:
    """What a table of places says of each, by id."""
    places = pd.DataFrame(_details(cells))
    clash = (
        places["poi"].duplicated()
        & ~places.duplicated(list(places.columns.difference(["name"])))
        & places["poi"].notna()
    )
    if clash.any():
        line = clash.idxmax()
        raise InputError(
            f"{cells.table}, line {line}: poi '{places.at[line, 'poi']}' is listed earlier with other details."
        )
    places = places[cells.settle(reading, skips_broken)].drop_duplicates("poi")
    return places.drop(columns="poi").set_axis(pd.Index(places["poi"].tolist(), dtype=object))


def _filled(rows: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    visited = rows["poi"].cat
    position = np.append(places.index.get_indexer(visited.categories.astype(object)), -1)[visited.codes]
    for name in places.columns:
        listed = pd.Series(places[name].array.take(position, allow_fill=True), rows.index)
        if name in rows and name not in ("lat", "lon"):
            listed = categorical(rows[name].astype("string").fillna(listed.astype("string")))
        elif name in rows:
            listed = rows[name].fillna(listed)
        rows[name] = listed
    return rows


def _details(cells: Cells) -> dict[str, pd.Series]:
    positions = read_positions(cells)
    details = {"poi": cells.ids("poi") if "poi" in cells else _places_by_position(cells, positions), **positions}
    details |= {role: categorical(cells.frame[role]) for role in _DETAILS[2:] if role in cells}
    if "category" in details and not (cells.known and cells.known.keeps_spellings):
        details["category"] = _in_one_spelling(details["category"])
    return details


def _in_one_spelling(categories: pd.Series) -> pd.Series:
    """Names that differ only in letter case, spacing, Unicode form or a final stop take the commonest spelling."""
    counts = categories.value_counts()
    usual = dict[str, str]()
    spelling = {}
    for written, _ in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])):
        name = _category_names(written)
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        spelling[written] = usual.setdefault(key, name)
    names = pd.Categorical([spelling[written] for written in categories.cat.categories])
    return pd.Series(names.take(categories.cat.codes, allow_fill=True), categories.index)


def _category_names(text: str) -> str:
    """Gowalla's exports hold a list of records, each with a name."""
    return "|".join(name.strip() for _, name in _LISTED_NAMES.findall(text)) or text


def _names_places(rows: pd.DataFrame) -> bool:
    """A column called just `name` may be the visitor's, which must not be shown to others."""
    visits = rows[["user", "poi", "name"]].dropna().drop_duplicates()
    names = len(visits.drop_duplicates(["poi", "name"]))
    places = visits["poi"].nunique()
    users = visits["user"].nunique()
    return bool(names - places <= len(visits.drop_duplicates(["user", "name"])) - users)
