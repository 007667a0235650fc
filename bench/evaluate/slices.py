"""Groups of test targets on which every model is also measured."""

import numpy as np

from bench.kit.checkins import Checkins
from bench.protocol.problem import Problem

_ACTIVE_SHARE, _HEAD_SHARE = 0.3, 0.2
_TRIPS = {"trip of 1": (1, 1), "trip of 2-4": (2, 4), "trip of 5+": (5, np.inf)}


def slice_targets(problem: Problem, query: np.ndarray, poi: np.ndarray) -> dict[str, np.ndarray]:
    """For each slice, which of these test targets it holds."""
    train, test = problem.train, problem.test
    slices = {}
    if not problem.task.asks_for_new_pois:
        returns = problem.split.is_return[test.rows]
        slices = {"revisit": returns, "first visit": ~returns, "first, listed": ~returns & (poi < train.n_pois)}
    activity = _activity(train)[test.queries.known_user[query]]
    is_head = np.append(_standing(train.popularity) >= 1 - _HEAD_SHARE, False)[poi]
    slices |= {
        "most active": activity >= 1 - _ACTIVE_SHARE,
        "least active": activity < _ACTIVE_SHARE,
        "head POI": is_head,
        "tail POI": ~is_head & (poi < train.n_pois),
        "unseen POI": poi == train.n_pois,
    }
    if not problem.task.asks_for_new_pois:
        length = test.queries.depth(within_trajectory=True)
        slices |= {name: (low <= length) & (length <= high) for name, (low, high) in _TRIPS.items()}
    return slices


def _activity(train: Checkins) -> np.ndarray:
    """Each user's standing by training trajectories, then by check-ins. Last come users not seen in training."""
    trajectories = np.bincount(train.user, train.opens_trajectory, train.n_users)
    return np.append(_standing(trajectories * len(train) + train.timelines.lengths), 0)


def _standing(values: np.ndarray) -> np.ndarray:
    """The share of the values that sort before each."""
    return np.argsort(np.argsort(values, kind="stable")) / len(values)
