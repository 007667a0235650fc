"""What a saved model knows of each place, as a table by id. It outlives the export that told of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.ingest.formats import read_cells
from bench.data.ingest.layouts import ID_ON_EACH_LINE
from bench.data.ingest.tables import place_details, places_layout
from bench.data.log import Log
from bench.data.reading import Reading
from bench.data.source import TableLike
from bench.errors import InputError
from bench.kit.checkins import most_frequent
from bench.kit.geo import central_positions
from bench.serve.privacy import Held, are_private

DETAILS = ["name", "category", "lat", "lon"]
UNKNOWN_PLACE = ""
"""The id of all places outside the catalogue in format 1, which kept no ids for them. No data can have it."""


def place_table(details: pd.DataFrame, private: Sequence[str] = ()) -> pd.DataFrame:
    """A table with `DETAILS`, which may be missing, and `held`, which so far follows from the category."""
    table = details.reindex(columns=DETAILS).astype({"name": object, "category": object, "lat": float, "lon": float})
    for text in ("name", "category"):
        table[text] = table[text].where(table[text].notna()).where(lambda values: values != "")
    table["held"] = np.where(are_private(table["category"], private), Held.CATEGORY, Held.NOT).astype(np.int8)
    return table.set_axis(pd.Index(list(details.index), dtype=object))


def places_of(log: Log, private: Sequence[str]) -> pd.DataFrame:
    """What the check-ins say of their places. One check-in with a private category is enough to hold a place back."""
    n_places = len(log.poi_ids)
    has_category = log.category >= 0
    usual = most_frequent(log.poi[has_category], log.category[has_category], n_places, missing=-1)
    lat, lon = central_positions(log.poi, log.lat, log.lon, n_places)
    categories = np.array([*log.category_names, ""], object)
    details = {"name": log.poi_names or "", "category": categories[usual], "lat": lat, "lon": lon}
    table = place_table(pd.DataFrame(details, pd.Index(log.poi_ids, dtype=object)))
    is_private = np.bincount(log.poi, are_private(categories, private)[log.category], n_places) > 0
    return table.assign(held=np.where(is_private, Held.CATEGORY, Held.NOT).astype(np.int8))


def merged(*tables: pd.DataFrame) -> pd.DataFrame:
    """Each place once, in the order of appearance, with the first value given for it and its gravest `held`."""
    rows = pd.concat([table for table in tables if len(table)])
    by_place = rows.groupby(level=0, sort=False)
    return by_place[DETAILS].first().assign(held=by_place["held"].max())


def read_place_list(places: TableLike | Iterable[str], columns: Mapping[str, str]) -> pd.DataFrame:
    """The details, by id, of the places in a table, a file with one id on each line, or a collection of ids."""
    if not isinstance(places, str | Path | pd.DataFrame):
        return pd.DataFrame(index=pd.Index(list(dict.fromkeys(map(as_id, places))), dtype=object))
    reading = Reading()
    layout = places_layout(columns)
    details = place_details(read_cells(places, replace(layout, known=[*layout.known, ID_ON_EACH_LINE])), reading)
    if reading.skipped:
        raise InputError(f"{reading.skipped[0]} No place on such a list may slip through, so mend that row.")
    return details


def as_id(value: object) -> str:
    """The id that a caller means. A column of whole numbers turns into floats when it has a gap."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()
