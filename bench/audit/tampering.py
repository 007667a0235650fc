"""Ways to alter what a query must not see. Each gives the same query on an altered log."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bench.kit import Checkins, Queries

_DELAY_SECONDS = 3 * 86_400 + 7 * 3600 + 1234


@dataclass(frozen=True)
class Tampering:
    check: str
    change: str
    """What is done, in words that follow "its answers changed when"."""
    alter: Callable[[Checkins, int, int], Checkins]
    """From the log, the query's cut-off and its target's row."""


def _elsewhere(log: Checkins, rows: np.ndarray) -> Checkins:
    """The log, with these rows at other catalogue POIs."""
    poi = (log.poi + np.random.default_rng(0).integers(1, log.n_pois, len(log))) % log.n_pois
    moved = {"poi": poi, **{name: getattr(log.catalogue, name)[poi] for name in ("category", "lat", "lon")}}
    return replace(log, **{name: np.where(rows, values, getattr(log, name)) for name, values in moved.items()})


def _replace_target(log: Checkins, cutoff: int, target: int) -> Checkins:
    return _elsewhere(log, np.arange(len(log)) == target)


def _scramble_others(log: Checkins, cutoff: int, target: int) -> Checkins:
    return _elsewhere(log, (np.arange(len(log)) >= cutoff) & (log.user != log.user[target]))


def _scramble_own(log: Checkins, cutoff: int, target: int) -> Checkins:
    return _elsewhere(log, (np.arange(len(log)) > target) & (log.user == log.user[target]))


def _delay_target(log: Checkins, cutoff: int, target: int) -> Checkins:
    """Later rows move with it, so that the log stays in order."""
    delay = _DELAY_SECONDS * (np.arange(len(log)) >= target)
    return replace(log, time=log.time + delay, local_time=log.local_time + delay)


def _remove_future(log: Checkins, cutoff: int, target: int) -> Checkins:
    return log.head(cutoff)


TAMPERINGS = (
    Tampering("does not read the target", "the target's POI was replaced", _replace_target),
    Tampering(
        "does not read other users' later check-ins",
        "other users' check-ins after the cut-off were moved to other POIs",
        _scramble_others,
    ),
    Tampering(
        "does not read the user's later check-ins",
        "the user's check-ins after the target were moved to other POIs",
        _scramble_own,
    ),
    Tampering("does not read the hidden target time", "the target was made three days later", _delay_target),
    Tampering("needs nothing past the cut-off", "all rows past the cut-off were removed", _remove_future),
)


def tampered(query: Queries, tampering: Tampering) -> Queries:
    """`query` holds one query of `next`."""
    log = query.log
    target = int(np.flatnonzero(log.previous == query.last[0])[0])
    return replace(query, log=tampering.alter(log, int(query.cutoff[0]), target))
