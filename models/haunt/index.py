"""A log, arranged for looking up what had happened before any cut-off. No value of a row depends on a later one."""

from typing import NamedTuple

import numpy as np

from bench.kit import Checkins, Queries
from bench.kit.checkins import DAY_SECONDS, previous_rows
from bench.kit.geo import EARTH_RADIUS_KM, unit_vectors
from bench.kit.graphs import undirected
from bench.kit.jit import compiled
from bench.kit.memo import once_per_log
from bench.kit.ragged import Ragged

CROWD_HALF_LIVES = np.array([np.inf, 10, np.inf, 2, 20, 200])
"""The half-lives in days of the crowd's counts at a place. Two count all check-ins, and four count first visits."""
_TYPICAL_GAP_DAYS = 1 / 48
_SAME_PLACE_KM = 0.1
_FAR_KM = 50
_CLOCK_SKEW_SECONDS = 3600
N_PRESENT = 4


class RaggedArrays(NamedTuple):
    """A `Ragged` that compiled code can read."""

    offsets: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, ragged: Ragged) -> RaggedArrays:
        return cls(np.array(ragged.offsets, np.int64), np.array(ragged.values, np.int64))

    @classmethod
    def grouped(cls, values: np.ndarray, group: np.ndarray, n_groups: int) -> RaggedArrays:
        """The values of each group, in their order."""
        groups = Ragged.from_groups(group, n_groups)
        return cls.of(Ragged(groups.offsets, values[groups.values]))


class Rows(NamedTuple):
    """The columns of a log, each with one entry for each row."""

    user: np.ndarray
    poi: np.ndarray
    category: np.ndarray
    previous: np.ndarray
    following: np.ndarray
    """The user's next row, or the log's length. Compare it with the cut-off before use."""
    day: np.ndarray
    clock: np.ndarray
    """The local time, in days since a Monday's midnight."""
    gap: np.ndarray
    """The logarithm of the days since the user's previous row."""
    point: np.ndarray
    is_new: np.ndarray
    """Whether it is a first visit, or outside the catalogue."""


class Moments(NamedTuple):
    """What each query knows of the present."""

    user: np.ndarray
    last: np.ndarray
    cutoff: np.ndarray
    day: np.ndarray
    """The day of the cut-off, from which the crowd's check-ins are aged."""
    own_day: np.ndarray
    clock: np.ndarray
    gap: np.ndarray
    """`own_day`, `clock` and `gap` are as in `Rows`. They are the target's if the target time is known. Otherwise they
    are the last check-in's day and clock, and a typical gap.
    """
    point: np.ndarray
    has_moved: np.ndarray
    """Whether the user is known to have left the place of the last check-in."""
    present: np.ndarray
    """The (queries, N_PRESENT) inputs: whether the time is known, whether a position is, `has_moved`, and how far."""


class Index(NamedTuple):
    """All that the compiled code needs of one log."""

    rows: Rows
    point: np.ndarray
    """The (3, POIs) positions in km from the Earth's centre."""
    category: np.ndarray
    tags: RaggedArrays
    visits: RaggedArrays
    """The rows of the check-ins at each POI."""
    running: np.ndarray
    """For each row, its POI's decayed counts up to it; then the sums of two daily harmonics, and of weekends."""
    visitors: RaggedArrays
    """For each POI, the rows at which someone came to it for the first time."""
    finds: RaggedArrays
    """For each user, the rows at which they came to a POI for the first time."""
    friends: RaggedArrays


@once_per_log
def index_of(log: Checkins) -> Index:
    catalogue = log.catalogue
    n_pois = log.n_pois
    n_users = max(log.n_users, int(log.user.max()) + 1)
    listed = log.poi < n_pois
    day = log.time / DAY_SECONDS
    clock = _clock(log.local_time)
    is_new = ~listed | (previous_rows(log.user * (n_pois + 1) + log.poi) < 0)
    following = np.full(len(log) + 1, len(log))
    following[log.previous] = np.arange(len(log))
    gap = _gap(np.where(log.previous < 0, 100, day - day[log.previous]))
    user, poi, category = (np.array(column, np.int64) for column in (log.user, log.poi, log.category))
    rows = Rows(user, poi, category, log.previous, following[:-1], day, clock, gap, _points(log.lat, log.lon), is_new)
    known = np.flatnonzero(listed)
    firsts = np.flatnonzero(listed & is_new)
    friends = undirected(log.friends[:, 0], log.friends[:, 1], n_users)
    return Index(
        rows=rows,
        point=np.ascontiguousarray(_points(catalogue.lat, catalogue.lon).T),
        category=np.array(catalogue.category, np.int64),
        tags=RaggedArrays.of(catalogue.category_tags),
        visits=RaggedArrays.grouped(known, log.poi[known], n_pois),
        running=_running_sums(previous_rows(log.poi), day, clock, is_new),
        visitors=RaggedArrays.grouped(firsts, log.poi[firsts], n_pois),
        finds=RaggedArrays.grouped(firsts, log.user[firsts], n_users),
        friends=RaggedArrays.of(Ragged(friends.indptr, friends.indices)),
    )


@once_per_log
def nth_visits(log: Checkins, count: int) -> np.ndarray:
    """The row of each POI's `count`-th check-in. One that has fewer gets the log's length, which no cut-off exceeds."""
    visits = index_of(log).visits
    has_enough = np.diff(visits.offsets) >= count
    rows = np.full(log.n_pois, len(log))
    rows[has_enough] = visits.values[visits.offsets[:-1][has_enough] + count - 1]
    return rows


def moments_of(queries: Queries) -> Moments:
    log = queries.log
    latest = np.where(queries.last < 0, queries.cutoff - 1, queries.last)
    last_point = index_of(log).rows.point[latest]
    present = np.full((len(queries), 4), np.nan) if queries.present is None else queries.present
    lat, lon, now, local_now = present.T
    if queries.target_time is not None and queries.target_local_time is not None:
        now = queries.target_time
        local_now = queries.target_local_time
    if queries.present is not None:
        now = _near_the_log(now, log.time[latest], log.time[-1])

    is_timed = ~np.isnan(now)
    time = np.where(is_timed, now, log.time[latest])
    clock = _clock(np.where(is_timed, local_now, log.local_time[latest]))
    gap = _gap(np.where(is_timed, (time - log.time[latest]) / DAY_SECONDS, _TYPICAL_GAP_DAYS))
    is_placed = ~np.isnan(lat)
    moved_km = np.linalg.norm(_points(lat, lon) - last_point, axis=1) * is_placed
    has_moved = moved_km > _SAME_PLACE_KM
    point = np.where(has_moved[:, None], _points(lat, lon), last_point)
    flags = np.column_stack([is_timed, is_placed, has_moved, np.log1p(moved_km.clip(0, _FAR_KM)) / 2]).astype(
        np.float32
    )
    user, last, cutoff = (np.array(column, np.int64) for column in (queries.user, queries.last, queries.cutoff))
    day = np.maximum(time, log.time[cutoff - 1]) / DAY_SECONDS
    return Moments(user, last, cutoff, day, time / DAY_SECONDS, clock, gap, point, has_moved, flags)


def _near_the_log(now: np.ndarray, last_checkin: np.ndarray, end: int) -> np.ndarray:
    """Move a time by whole weeks, to between the last check-in and a week past the log. Training has seen no others."""
    week = 7 * DAY_SECONDS
    weeks_late = np.floor((now - end) / week).clip(min=0)
    weeks_early = np.ceil((last_checkin - _CLOCK_SKEW_SECONDS - now) / week).clip(min=0)
    return np.maximum(now + week * (weeks_early - weeks_late), last_checkin)


def _clock(local_time: np.ndarray) -> np.ndarray:
    return local_time / DAY_SECONDS + 3


def _gap(days: np.ndarray) -> np.ndarray:
    return np.log(days + 1 / 1440)


def _points(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Positions in km from the Earth's centre. What has none lies at the centre, equally far from all that has."""
    return np.nan_to_num(EARTH_RADIUS_KM * unit_vectors(lat, lon)).astype(np.float32)


def _running_sums(earlier: np.ndarray, day: np.ndarray, clock: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    counts = len(CROWD_HALF_LIVES)
    sums = np.ones((len(day), counts + 5), np.float32)
    sums[:, 2:counts] = is_new[:, None]
    angle = 2 * np.pi * (clock % 1)
    turns = (np.cos(angle), np.sin(angle), np.cos(2 * angle), np.sin(2 * angle))
    for column, values in enumerate((*turns, clock % 7 >= 5), start=counts):
        sums[:, column] = values
    _add_earlier(sums, earlier, day)
    return sums


@compiled()
def _add_earlier(sums: np.ndarray, earlier: np.ndarray, day: np.ndarray) -> None:
    """Add to each row the sums of its `earlier` row, decayed in the columns that have a half-life."""
    counts = len(CROWD_HALF_LIVES)
    for row, before in enumerate(earlier):
        if before >= 0:
            for column in range(sums.shape[1]):
                decay = 2 ** ((day[before] - day[row]) / CROWD_HALF_LIVES[column]) if column < counts else 1
                sums[row, column] += decay * sums[before, column]
