"""The check-in log: every row of a dataset, in one order that does not depend on the file's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bench.data.hashing import digest, hash_ids, mix


@dataclass(frozen=True, eq=False)
class Log:
    """Check-ins by UTC time, and equal times by a hash of user and POI id. Repeated rows are kept."""

    user: np.ndarray
    """Position in `user_ids`."""
    poi: np.ndarray
    """Position in `poi_ids`."""
    time: np.ndarray
    """Unix seconds."""
    offset: np.ndarray
    """Seconds that local time is ahead of UTC."""
    lat: np.ndarray
    lon: np.ndarray
    """Degrees, or NaN."""
    category: np.ndarray
    """Position in `category_ids` and `category_names`, or -1."""
    friends: np.ndarray
    """(pairs, 2) users, each pair once."""
    user_ids: list[str]
    poi_ids: list[str]
    category_ids: list[str]
    category_names: list[str]

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def identity(self) -> str:
        """A hash of who went where and when. It tells which dataset this is."""
        return digest(self.user, self.poi, self.time, self.user_ids, self.poi_ids)

    @cached_property
    def digest(self) -> str:
        """A hash of every parsed column."""
        columns = (self.offset, self.lat, self.lon, self.category, self.friends)
        return digest(self.identity, *columns, self.category_ids, self.category_names)


def build_log(rows: pd.DataFrame, friends: pd.DataFrame | None = None) -> Log:
    """Number the ids and order the rows.

    `rows` has text in `user` and `poi`, and Unix seconds in `time`. It may have `offset`, `lat`, `lon`,
    `category` (a name) and `category_id`. `friends` has text in `user` and `friend`.
    """
    user, user_ids = pd.factorize(rows["user"], sort=True)
    poi, poi_ids = pd.factorize(rows["poi"], sort=True)
    category, category_ids, category_names = _number_categories(rows)
    time = rows["time"].to_numpy(np.int64)
    offset = _column(rows, "offset", 0).astype(np.int32)
    lat, lon = _column(rows, "lat", np.nan), _column(rows, "lon", np.nan)

    user_ids, poi_ids = user_ids.tolist(), poi_ids.tolist()
    pair = mix(hash_ids(user_ids)[user], hash_ids(poi_ids)[poi])
    # Rows that repeat user, POI and time may differ elsewhere, and one of them will be kept.
    remainder = mix(offset, lat.view(np.int64), lon.view(np.int64), hash_ids([*category_ids, ""])[category])
    order = np.lexsort((remainder, pair, time))
    return Log(
        user=user[order].astype(np.int32),
        poi=poi[order].astype(np.int32),
        time=time[order],
        offset=offset[order],
        lat=lat[order],
        lon=lon[order],
        category=category[order].astype(np.int32),
        friends=_number_friends(friends, pd.Index(user_ids)),
        user_ids=user_ids,
        poi_ids=poi_ids,
        category_ids=category_ids,
        category_names=category_names,
    )


def _column(rows: pd.DataFrame, name: str, missing: float) -> np.ndarray:
    values = rows[name].to_numpy(np.float64, na_value=missing) if name in rows else np.full(len(rows), missing)
    return values.astype(np.float64)


def _number_categories(rows: pd.DataFrame) -> tuple[np.ndarray, list[str], list[str]]:
    if "category" not in rows:
        return np.full(len(rows), -1), [], []
    category, ids = pd.factorize(rows.get("category_id", rows["category"]), sort=True)
    # An id that was renamed keeps its earliest name, which no later row can change.
    named = pd.DataFrame({"id": category, "time": rows["time"], "name": rows["category"]})[category >= 0]
    earliest = named[named["time"] == named.groupby("id")["time"].transform("min")]
    names = earliest.fillna({"name": ""}).sort_values(["id", "name"]).drop_duplicates("id")["name"]
    return category, ids.tolist(), names.tolist()


def _number_friends(friends: pd.DataFrame | None, user_ids: pd.Index) -> np.ndarray:
    if friends is None:
        return np.empty((0, 2), np.int32)
    pairs = np.sort([user_ids.get_indexer(friends[end]) for end in ("user", "friend")], axis=0).T
    return np.unique(pairs[(pairs[:, 0] >= 0) & (pairs[:, 0] != pairs[:, 1])], axis=0).astype(np.int32)


def period_of(time: np.ndarray) -> list[str]:
    """The first and last day of ascending times, in UTC."""
    return time[[0, -1]].astype("datetime64[s]").astype("datetime64[D]").astype(str).tolist()
