"""The check-in log: every row of a dataset, in one order that does not depend on the file's."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bench.data.hashing import digest, hashes_at, mix
from bench.errors import InputError

MAX_POIS = 5_000_000
PARTS = ("train", "validation", "test")
UNDATED = np.iinfo(np.int64).max
"""The time of a friendship that may have been made at any time."""
type Tables = tuple[pd.DataFrame, pd.DataFrame | None]
"""The arguments of `build_log`."""


@dataclass(frozen=True, eq=False)
class Log:
    """Check-ins by UTC time, and equal times by a hash of user, POI and time. Repeated rows are kept."""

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
    friend_time: np.ndarray
    """For each pair, the Unix time by which they were friends, or `UNDATED`."""
    user_ids: list[str]
    poi_ids: list[str]
    category_ids: list[str]
    category_names: list[str]
    poi_names: list[str] = field(default_factory=list)
    """For each of `poi_ids`, if the data has names. They decide no result, so no hash covers them."""
    rating: np.ndarray | None = None
    """Each row's rating, or NaN, if the data has any. Only `fit` reads them, so no hash covers them either."""
    part: np.ndarray | None = None
    """If the data comes split, each row's position in `PARTS`, or -1. The protocol that reads it also hashes it."""
    trajectory: np.ndarray | None = None
    """If the data has trajectory ids, a number for each row's, or -1."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def identity(self) -> str:
        """A hash of who went where and when. It tells which dataset this is."""
        rows = self.fixed_order
        return digest(self.user[rows], self.poi[rows], self.time, self.user_ids, self.poi_ids)

    @cached_property
    def digest(self) -> str:
        """A hash of every parsed column."""
        columns = [each[self.fixed_order] for each in (self.offset, self.lat, self.lon, self.category)]
        dates = [self.friend_time] if (self.friend_time != UNDATED).any() else []
        return digest(self.identity, *columns, self.friends, self.category_ids, self.category_names, *dates)

    @cached_property
    def fixed_order(self) -> np.ndarray:
        """The rows, with equal times by a hash of user and POI alone. It numbers and identifies; no model sees it."""
        order, tied = np.arange(len(self)), _among_equals(self.time)
        pair = mix(hashes_at(self.user_ids, self.user[tied]), hashes_at(self.poi_ids, self.poi[tied]))
        order[tied] = tied[np.lexsort((pair, self.time[tied]))]
        return order

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        """These rows with the data's own ids. `time` is in UTC, and `local_time` is the clock at the place."""
        return pd.DataFrame(
            {
                "user": _texts(self.user[rows], self.user_ids),
                "poi": _texts(self.poi[rows], self.poi_ids),
                "time": pd.to_datetime(self.time[rows], unit="s", utc=True),
                "local_time": pd.to_datetime(self.time[rows] + self.offset[rows], unit="s"),
                "lat": self.lat[rows],
                "lon": self.lon[rows],
                "category": _texts(self.category[rows], self.category_names),
            }
        )

    def only(self, kept: np.ndarray) -> Log:
        """What reading just these rows would give."""
        texts = {"user": (self.user, self.user_ids), "poi": (self.poi, self.poi_ids)}
        texts |= {"category_id": (self.category, self.category_ids), "category": (self.category, self.category_names)}
        if self.poi_names:
            texts["name"] = (self.poi, self.poi_names)
        numbers = {name: getattr(self, name) for name in ("time", "offset", "lat", "lon", "rating", "part")}
        rows = {name: values[kept] for name, values in numbers.items() if values is not None}
        rows |= {name: pd.Categorical([*ids, None]).take(codes[kept]) for name, (codes, ids) in texts.items()}
        if self.trajectory is not None:
            rows["trajectory"] = np.where(self.trajectory[kept] < 0, np.nan, self.trajectory[kept])
        friends = pd.DataFrame(np.array(self.user_ids, object)[self.friends], columns=["user", "friend"])
        return build_log(pd.DataFrame(rows), friends.assign(time=self.friend_time))


def build_log(rows: pd.DataFrame, friends: pd.DataFrame | None = None) -> Log:
    """Number the ids and order the rows.

    `rows` has text in `user` and `poi`, and Unix seconds in `time`. It may have `offset`, `lat`, `lon`,
    `category` (a name), `category_id`, `name`, `rating`, `part` and `trajectory`. `friends` has text in `user` and
    `friend`, and may have `time`.
    """
    (user, user_ids) = _numbered(rows["user"])
    (poi, poi_ids) = _numbered(rows["poi"])
    if len(poi_ids) > MAX_POIS:
        raise InputError(
            f"The data has {len(poi_ids):,} POIs, and the limit is {MAX_POIS:,}. Is that the right column?"
        )
    category, category_ids, category_names = _number_categories(rows)
    time = rows["time"].to_numpy(np.int64)
    offset = _column(rows, "offset", 0).astype(np.int32)
    lat, lon = _column(rows, "lat", np.nan), _column(rows, "lon", np.nan)

    order = np.argsort(time)
    places = _among_equals(time[order])
    tied = order[places]
    # Without the time in it, a user's places would come in the same order every day, which models would learn.
    pair = mix(hashes_at(user_ids, user[tied]), hashes_at(poi_ids, poi[tied]), time[tied])
    # Rows that repeat user, POI and time may differ elsewhere, and one of them will be kept.
    kinds = hashes_at([*category_ids, ""], category[tied])
    remainder = mix(offset[tied], lat[tied].view(np.int64), lon[tied].view(np.int64), kinds)
    rating = _column(rows, "rating", np.nan) if "rating" in rows else None
    part = _column(rows, "part", -1).astype(np.int8) if "part" in rows else None
    trajectory = _numbered(rows["trajectory"])[0] if "trajectory" in rows else None
    last_resorts = [column[tied] for column in (trajectory, part, rating) if column is not None]
    order[places] = tied[np.lexsort((*last_resorts, remainder, pair, time[tied]))]
    friend_pairs, friend_time = _number_friends(friends, pd.Index(user_ids))
    return Log(
        user=user[order].astype(np.int32),
        poi=poi[order].astype(np.int32),
        time=time[order],
        offset=offset[order],
        lat=lat[order],
        lon=lon[order],
        category=category[order].astype(np.int32),
        friends=friend_pairs,
        friend_time=friend_time,
        user_ids=user_ids,
        poi_ids=poi_ids,
        category_ids=category_ids,
        category_names=category_names,
        poi_names=_first_names(poi, len(poi_ids), -time, rows["name"]) if "name" in rows else [],
        rating=None if rating is None or np.isnan(rating).all() else rating[order],
        part=None if part is None or (part < 0).all() else part[order],
        trajectory=None if trajectory is None or (trajectory < 0).all() else trajectory[order],
    )


def _texts(numbers: np.ndarray, texts: list[str]) -> np.ndarray:
    """The text of each number, and None for -1."""
    return np.array([*texts, None], object)[numbers]


def _among_equals(ascending: np.ndarray) -> np.ndarray:
    """The positions of the values that occur more than once."""
    equal = np.diff(ascending) == 0
    return np.flatnonzero(np.append(equal, False) | np.append(False, equal))


def _column(rows: pd.DataFrame, name: str, missing: float) -> np.ndarray:
    values = rows[name].to_numpy(np.float64, na_value=missing) if name in rows else np.full(len(rows), missing)
    return np.ascontiguousarray(values, np.float64)


def _numbered(text: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each value's position among the sorted distinct ones, or -1; and those."""
    codes, distinct = pd.factorize(text)
    rank, ordered = pd.factorize(np.asarray(distinct, object), sort=True)
    return np.append(rank, -1).astype(np.int32)[codes], ordered.tolist()


def _number_categories(rows: pd.DataFrame) -> tuple[np.ndarray, list[str], list[str]]:
    names = rows.get("category", rows.get("category_id"))
    if names is None:
        return np.full(len(rows), -1), [], []
    ids = rows.get("category_id", names)
    category, distinct = _numbered(names if (ids.isna() & names.notna()).any() else ids)
    # An id that was renamed keeps its earliest name, which no later row can change.
    return category, distinct, _first_names(category, len(distinct), rows["time"].to_numpy(np.int64), names)


def _first_names(group: np.ndarray, n_groups: int, time: np.ndarray, names: pd.Series) -> list[str]:
    """Each group's earliest name, the first in the alphabet among equals; empty if it has none."""
    name, distinct = _numbered(names)
    named = (group >= 0) & (name >= 0)
    earliest = np.full(n_groups + 1, np.iinfo(np.int64).max)
    first = np.full(n_groups, len(distinct), np.int32)
    np.minimum.at(earliest, group[named], time[named])
    chosen = named & (time == earliest[group])
    np.minimum.at(first, group[chosen], name[chosen])
    return np.array([*distinct, ""], object)[first].tolist()


def _number_friends(friends: pd.DataFrame | None, user_ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of known users once, and the earliest time that is given for it."""
    if friends is None:
        return np.empty((0, 2), np.int32), np.empty(0, np.int64)
    pairs = np.sort([user_ids.get_indexer(friends[end]) for end in ("user", "friend")], axis=0).T
    time = friends["time"].to_numpy(np.int64) if "time" in friends else np.full(len(pairs), UNDATED)
    usable = np.flatnonzero((pairs[:, 0] >= 0) & (pairs[:, 0] != pairs[:, 1]))
    usable = usable[np.argsort(time[usable], kind="stable")]
    distinct, first = np.unique(pairs[usable], axis=0, return_index=True)
    return distinct.astype(np.int32), time[usable][first]


def period_of(time: np.ndarray) -> list[str]:
    """The first and last day of ascending times, in UTC."""
    return time[[0, -1]].astype("datetime64[s]").astype("datetime64[D]").astype(str).tolist()
