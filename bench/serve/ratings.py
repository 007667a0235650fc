"""Telling a bad review from a good one, so that a model does not learn it as a liking."""

import numpy as np
import pandas as pd

from bench.data.log import Log
from bench.errors import InputError

_MIN_RATING_BY_TOP_OF_SCALE = {1: 0.5, 5: 3.0, 10: 5.0, 100: 50.0}


def infer_min_rating(log: Log) -> float | None:
    """The lowest rating that is not a bad review: the middle of the scale. It is None if there are no ratings."""
    if log.rating is None or not np.nanmax(np.abs(log.rating)):
        return None
    given = log.rating[~np.isnan(log.rating)]
    if given.min() < 0:
        return 0.0
    # A stray 44 must not turn five stars into a percentage.
    top = np.quantile(given, 0.99, method="lower")
    middle = next((middle for most, middle in _MIN_RATING_BY_TOP_OF_SCALE.items() if top <= most), None)
    if middle is None or is_bad(given, middle).mean() > 0.5:
        raise InputError(
            f"The ratings run from {given.min():g} to {given.max():g}, and their scale is not clear. Give the lowest "
            "one that is not a bad review with --min-rating N, or leave them unread with --column rating=."
        )
    return middle


def is_bad(rating: np.ndarray, min_rating: float | None) -> np.ndarray:
    """Whether each is a bad review. On a scale of stars or points, exports write 0 where nobody rated."""
    if min_rating is None:
        return np.zeros(len(rating), bool)
    is_unrated = (rating == 0) & (min_rating > 1)
    return (rating < min_rating) & ~is_unrated


def is_disliked(user: np.ndarray, poi: np.ndarray, rating: np.ndarray, min_rating: float | None) -> np.ndarray:
    """For each row in event order, whether its user's latest review of its place is a bad one."""
    bad = is_bad(rating, min_rating)
    if min_rating is None or not bad.any():
        return bad
    pair = user.astype(np.int64) * (int(poi.max()) + 1) + poi
    rated = np.flatnonzero(bad | (rating >= min_rating))
    latest = rated[~pd.Index(pair[rated]).duplicated(keep="last")]
    return np.isin(pair, pair[latest[bad[latest]]])


def is_liking(user: np.ndarray, poi: np.ndarray, rating: np.ndarray, min_rating: float | None) -> np.ndarray:
    """For each row, whether a model may learn from it: it is no bad review, and no visit to a disliked place."""
    return ~is_bad(rating, min_rating) & ~is_disliked(user, poi, rating, min_rating)


def ratings_of(log: Log) -> np.ndarray:
    return np.full(len(log), np.nan) if log.rating is None else log.rating
