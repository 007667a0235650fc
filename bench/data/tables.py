"""A user's own data: a table of check-ins, with one of places and one of friends if there are any."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.cells import Cells, as_ids, categorical
from bench.data.columns import Layout, plain_name
from bench.data.dates import DAY, read_clocks
from bench.data.files import format_suffix
from bench.data.formats import READERS, read_cells
from bench.data.log import UNDATED
from bench.data.parts import read_parts
from bench.data.reading import Reading
from bench.data.source import Source, TableLike
from bench.data.times import read_times
from bench.errors import InputError

_DETAILS = ("lat", "lon", "category", "category_id", "name")
_LISTED_NAMES = re.compile(r"""['"]name['"]: u?(['"])(.*?)\1\s*[;,}]""")


def find_table(folder: Path, stem: str) -> Path | None:
    found = sorted(path for path in folder.iterdir() if path.name.lower().partition(".")[0] == stem)
    tables = [path for path in found if format_suffix(path) in READERS]
    if len(tables) > 1:
        raise InputError(f"{folder} has both {tables[0].name} and {tables[1].name}. Keep one of them.")
    return next(iter(tables or found), None)


def read_checkins(table: TableLike, source: Source, reading: Reading) -> pd.DataFrame:
    """Rows for `build_log`."""
    layout = Layout(("user", "poi", "time"), ("date", *_DETAILS, "rating", "split", "trajectory"), source.columns)
    rows = checkin_rows(read_cells(table, layout), read_places(source.pois, source), source, reading)
    used = {(role, plain_name(name)) for names in reading.columns.values() for role, name in names.items()}
    for role, name in source.columns.items():
        is_needed = role != "friend" and (
            source.known_places is None or role not in (*_DETAILS, "rating", "split", "trajectory")
        )
        if name and is_needed and (role, plain_name(name)) not in used:
            raise InputError(f"--column {role}={name} names no column that could be used.")
    return rows


def read_part_files(files: dict[int, Path], source: Source, reading: Reading) -> pd.DataFrame:
    """The rows of all the files, each with its file's part. The training file settles how dates are read."""
    frames = []
    for part, path in files.items():
        frames.append(read_checkins(path, source, reading).assign(part=part))
        source = replace(source, dates=source.dates or reading.date_order)
    reading.unknown_part = ""
    rows = pd.concat(frames, ignore_index=True)
    if "category" in rows:
        rows["category"] = _in_one_spelling(categorical(rows["category"]))
    return rows


def read_places(table: "TableLike | None", source: Source) -> Cells | None:
    return None if table is None else read_cells(table, Layout(("poi",), _DETAILS, source.columns))


def read_friends(table: TableLike, source: Source, reading: Reading) -> pd.DataFrame:
    """Pairs for `build_log`, with the time by which each was made if the table has a column for that."""
    named = {role: name for role, name in source.columns.items() if role in ("user", "friend")}
    cells = read_cells(table, Layout(("user", "friend"), ("time", "date"), {"time": "since"} | named))
    rows = cells.frame[cells.settle(reading)]
    pairs = pd.DataFrame({end: as_ids(rows[end]) for end in ("user", "friend")}).assign(time=UNDATED)
    role = "date" if "date" in cells else "time"
    if role in cells and rows[role].notna().any():
        dated = Cells(cells.table, rows.loc[rows[role].notna(), [role]], cells.names)
        clocks = read_clocks(dated, source.dates or reading.date_order)
        # A bare date may mean the end of that day, in any zone.
        latest = clocks.wall - clocks.offset + np.where(clocks.has_zone, 0, 2 * DAY)
        pairs.loc[dated.frame.index, "time"] = np.where(dated.settle(reading), latest, UNDATED)
    return pairs


def checkin_rows(cells: Cells, places: Cells | None, source: Source, reading: Reading) -> pd.DataFrame:
    rows = pd.DataFrame({"user": cells.ids("user"), **_details(cells)})
    if "rating" in cells:
        rows["rating"] = cells.ratings()
    if "split" in cells:
        rows["part"] = read_parts(cells, reading)
    if "trajectory" in cells:
        rows["trajectory"] = as_ids(cells.frame["trajectory"])
    # The text is most of the memory, and only the times' is still needed.
    cells.frame = cells.frame[[role for role in ("time", "date") if role in cells]]
    if "name" in rows and plain_name(cells.names["name"]) == "name" and not _names_places(rows):
        del rows["name"]
        cells.names = {role: name for role, name in cells.names.items() if role != "name"}
    rows = with_places(rows, places, source, reading)
    lat, lon = (rows[name].to_numpy() if name in rows else np.full(len(rows), np.nan) for name in ("lat", "lon"))
    rows["time"], rows["offset"] = read_times(cells, lat, lon, source, reading)
    sound = cells.settle(reading)
    return rows if sound.all() else rows[sound]


def with_places(rows: pd.DataFrame, cells: Cells | None, source: Source, reading: Reading) -> pd.DataFrame:
    """The rows, with their blanks filled from the table of places, and then from what a saved model knows."""
    if cells is not None:
        reading.places = place_details(cells, reading)
        visited = rows["poi"].cat.categories.astype(str)
        if len(visited) and reading.places.index.intersection(visited).empty:
            raise InputError(f"{cells.table} lists none of the POIs of the check-ins, such as '{visited[0]}'.")
        rows = _filled(rows, reading.places)
    if source.known_places is not None:
        rows = _filled(rows, source.known_places.dropna(axis="columns", how="all"))
    return rows


def place_details(cells: Cells, reading: Reading) -> pd.DataFrame:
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
    places = places[cells.settle(reading)].drop_duplicates("poi")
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
    if ("lat" in cells) != ("lon" in cells):
        has, lacks = ("lat", "lon") if "lat" in cells else ("lon", "lat")
        raise InputError(f"{cells.table} has a {has} but no {lacks}. Name it with --column {lacks}=NAME.")
    details = {"poi": cells.ids("poi"), **(cells.coordinates() if "lat" in cells else {})}
    details |= {role: categorical(cells.frame[role]) for role in _DETAILS[2:] if role in cells}
    if "category" in details:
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
