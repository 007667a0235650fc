"""What is asked of a recommender, checked."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.serve.places import as_id

_KM = {"km": 1, "m": 0.001, "mi": 1.609344}
_AT_USAGE = "--at takes LAT,LON in degrees, as in 40.73,-73.99."


@dataclass(frozen=True)
class RecommendOptions:
    """The conditions that hold for every user of one request."""

    top: int = 10
    within_km: float | None = None
    categories: Sequence[str] = ()
    new_only: bool = False
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    """The caller's own places, of which alone the lists are to be made."""

    def __post_init__(self) -> None:
        if not isinstance(self.top, Integral) or self.top < 1:
            raise InputError(f"--top must be a whole number of at least 1, not {self.top!r}.")


def read_users(users: Any) -> list[str]:
    """The ids of one user or several. A missing one is an error, since a handler's `None` must not mean everyone."""
    given = list(users) if is_collection(users) else [users]
    if not given or any(is_missing(user) for user in given):
        raise InputError("The user is missing. Name each one, or call recommend_all() for everyone.")
    return [as_id(user) for user in given]


def read_ids(places: Any) -> list[str]:
    given = places if is_collection(places) else [places]
    return [as_id(place) for place in given if not is_missing(place)]


def read_distance_km(within: str | float | None) -> float | None:
    """A number is in km, and text has its unit."""
    if within is None:
        return None
    if isinstance(within, Real) and float(within) >= 0:
        return float(within)
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(km|m|mi)", str(within).strip().lower())
    if not found:
        raise InputError(f"--within takes a distance with its unit, as in 2km, 500m or 1mi, not '{within}'.")
    return float(found[1]) * _KM[found[2]]


def read_positions(at: Any, users: Sequence[str]) -> np.ndarray:
    """(users, 2) latitude and longitude, or NaN, from one pair for all or one for each."""
    if isinstance(at, pd.DataFrame):
        at = at.to_numpy()
    is_one = not isinstance(at, Mapping) and not (is_collection(at) and all(map(_is_pair_or_none, at)))
    pairs = [at] if is_one else _for_each(at, users, "at")
    try:
        positions = np.array([(np.nan, np.nan) if pair is None else pair for pair in pairs], float)
    except (TypeError, ValueError) as error:
        raise InputError(_AT_USAGE) from error
    if positions.shape[1:] != (2,) or (np.abs(positions) > (90, 180)).any():
        raise InputError(_AT_USAGE)
    if (np.isnan(positions[:, 0]) != np.isnan(positions[:, 1])).any():
        raise InputError(_AT_USAGE)
    return np.broadcast_to(positions, (len(users), 2))


def read_moments(time: Any, users: Sequence[str]) -> np.ndarray:
    """(users, 2) the clock's reading in seconds and the offset written with it, each NaN where it is not given."""
    times = _for_each(time, users, "time") if is_collection(time) else [time]
    return np.broadcast_to(np.array([_read_moment(each) for each in times], float), (len(users), 2))


def is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def is_missing(value: Any) -> bool:
    return not is_collection(value) and (bool(pd.isna(value)) or not str(value).strip())


def _is_pair_or_none(value: Any) -> bool:
    return value is None or is_collection(value)


def _for_each(values: Any, users: Sequence[str], name: str) -> list[Any]:
    if isinstance(values, Mapping):
        by_id = {as_id(user): value for user, value in values.items()}
        return [by_id.get(user) for user in users]
    values = list(values)
    if len(values) != len(users):
        raise InputError(f"`{name}` has {len(values):,} values for {len(users):,} users. Give one, or one for each.")
    return values


def _read_moment(time: Any) -> tuple[float, float]:
    if is_missing(time):
        return np.nan, np.nan
    text = str(time).strip()
    try:
        moment = datetime.datetime.now(datetime.UTC) if text.lower() == "now" else datetime.datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"--time takes 'now' or a time like '2024-03-31 18:05', not '{time}'.") from error
    written = moment.utcoffset()
    return int(moment.replace(tzinfo=datetime.UTC).timestamp()), np.nan if written is None else written.total_seconds()
