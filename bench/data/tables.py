"""A user's own data: a table of check-ins, or a folder with `checkins.*`, `pois.*` and `friends.*`."""

import csv
import io
import itertools
import re
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from bench.data.cells import Cells, parse_cells, read_bytes
from bench.data.log import Log, build_log
from bench.data.times import read_times
from bench.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 20
_PLACE_COLUMNS = ["lat", "lon", "category"]
_ROLES = {
    "user": "user",
    "userid": "user",
    "poi": "poi",
    "poiid": "poi",
    "time": "time",
    "timestamp": "time",
    "lat": "lat",
    "latitude": "lat",
    "lon": "lon",
    "lng": "lon",
    "longitude": "lon",
    "category": "category",
    "friend": "friend",
    "friendid": "friend",
}


def read_folder(folder: Path) -> Log:
    checkins = _find(folder, "checkins")
    if checkins is None:
        raise InputError(f"{folder} has no checkins.csv. It needs one, with the columns user, poi and time.")
    return read_table(checkins, _find(folder, "pois"), _find(folder, "friends"))


def read_table(checkins: Path, pois: Path | None = None, friends: Path | None = None) -> Log:
    cells = _read(checkins, ["user", "poi", "time"])
    rows = _places(cells).assign(user=cells.text("user"))
    if pois is not None:
        listed = _listed_places(pois, rows["poi"])
        rows = rows.assign(**{column: rows[column].fillna(listed[column]) for column in _PLACE_COLUMNS})
    time, offset = read_times(cells, rows["lat"].to_numpy(), rows["lon"].to_numpy())
    pairs = None if friends is None else _read(friends, ["user", "friend"]).frame
    return build_log(rows.assign(time=time, offset=offset), pairs)


def _find(folder: Path, stem: str) -> Path | None:
    found = sorted(path for path in folder.iterdir() if path.name.lower().partition(".")[0] == stem)
    tables = [path for path in found if path.suffix.lower() in SUFFIXES]
    if len(tables) > 1:
        raise InputError(f"{folder} has both {tables[0].name} and {tables[1].name}. Keep one of them.")
    return next(iter(tables or found), None)


def _places(cells: Cells) -> pd.DataFrame:
    if ("lat" in cells) != ("lon" in cells):
        raise InputError(f"{cells.path} has only one of the columns lat and lon. Give both or neither.")
    position = cells.coordinates() if "lat" in cells else {"lat": np.nan, "lon": np.nan}
    category = cells.frame.get("category", pd.Series(index=cells.frame.index, dtype="string[pyarrow]"))
    return pd.DataFrame({"poi": cells.text("poi"), "category": category, **position})


def _listed_places(path: Path, visited: pd.Series) -> pd.DataFrame:
    """What the table of places says of each check-in's POI."""
    cells = _read(path, ["poi"])
    places = _places(cells).drop_duplicates()
    cells.refuse(places["poi"].duplicated(), "poi", "is listed earlier with other details")
    if len(visited) and not visited.isin(places["poi"]).any():
        raise InputError(f"{path} lists none of the POIs of the check-ins, such as '{visited.iloc[0]}'.")
    return places.set_index("poi").reindex(visited).set_axis(visited.index)


def _read(path: Path, required: list[str]) -> Cells:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot read {path}: save it as a text table ({', '.join(SUFFIXES)}).")
    decoded = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Latin-1. Save it as CSV in UTF-8.")
    text = io.StringIO(str(decoded), newline=None)
    for number, line in enumerate(itertools.islice(text, _HEADER_WITHIN_LINES), start=1):
        for separator in _SEPARATORS:
            names = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])
            roles = [_ROLES.get(re.sub(r"[\W_]", "", name).lower()) for name in names]
            if set(required) <= set(roles):
                return parse_cells(path, text.read(), separator, _columns(path, names, roles), number + 1)
    raise InputError(f"{path} has no header row that names the columns {', '.join(required)}.")


def _columns(path: Path, names: list[str], roles: list[str | None]) -> list[str]:
    for position, role in enumerate(roles):
        if role and roles.index(role) != position:
            rivals = f"'{names[roles.index(role)]}' and '{names[position]}'"
            raise InputError(f"{path}: the columns {rivals} could both be the {role}. Rename one of them.")
    return [role or f"unused {position}" for position, role in enumerate(roles)]
