"""Counts from the check-ins, for reasons and for ranking by the time of day. Bad reviews count for nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bench.kit import Checkins
from bench.serve.history import History

_PRIOR_CHECKINS = 10


@dataclass(frozen=True)
class UserSums:
    """How often each pair of numbers occurs, and in which position it last does."""

    span: int
    keys: np.ndarray
    counts: np.ndarray
    latest: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, span: int) -> UserSums:
        pairs = (first.astype(np.int64) * span + second)[::-1]
        keys, from_end, counts = np.unique(pairs, return_index=True, return_counts=True)
        return cls(
            span,
            np.append(keys, np.iinfo(np.int64).max),
            np.append(counts, 0),
            np.append(len(pairs) - 1 - from_end, -1),
        )

    def find(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Each pair's position in `counts` and `latest`. One that does not occur gets the spare last position."""
        pairs = first.astype(np.int64) * self.span + second
        position = np.searchsorted(self.keys, pairs)
        return np.where(self.keys[position] == pairs, position, len(self.keys) - 1)

    def count(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.counts[self.find(first, second)]


class Facts:
    def __init__(self, history: History) -> None:
        self.history = history
        self.log: Checkins = history.visits
        self.liked = np.flatnonzero(history.rows["is_learned"] & ~history.is_disliked)
        self.user, self.poi = self.log.user[self.liked], self.log.poi[self.liked]

    @cached_property
    def visits(self) -> UserSums:
        """By user and place. `latest` is a position in `liked`."""
        return UserSums.of(self.user, self.poi, self.log.n_pois)

    @cached_property
    def visited(self) -> sparse.csr_array:
        """(users, places) with 1 for any number of visits."""
        pairs = np.divmod(self.visits.keys[:-1], self.log.n_pois)
        return sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), (self.log.n_users, self.log.n_pois))

    @cached_property
    def visitors(self) -> np.ndarray:
        return np.bincount(self.visited.indices, minlength=self.log.n_pois)

    @cached_property
    def public_visitors(self) -> sparse.csr_array:
        """(places, users) the same, of the places that may go to anyone."""
        return sparse.csr_array(self.visited.multiply(self.history.is_public).T)

    @cached_property
    def friends(self) -> sparse.csr_array:
        one, other = np.concatenate([self.log.friends, self.log.friends[:, ::-1]]).T
        return sparse.csr_array((np.ones(len(one), np.float32), (one, other)), (self.log.n_users,) * 2)

    @cached_property
    def kinds(self) -> UserSums:
        """By user and category."""
        return UserSums.of(self.user, self.log.category[self.liked], self.log.n_categories + 1)

    @cached_property
    def own_steps(self) -> UserSums:
        """By `visits.find(user, origin)` and the place that came next."""
        user, origin, target = self._steps
        return UserSums.of(self.visits.find(user, origin), target, self.log.n_pois)

    @cached_property
    def steppers(self) -> UserSums:
        """The number of users who have made a step, by its two places."""
        _, origin, target = (column[self.own_steps.latest[:-1]] for column in self._steps)
        return UserSums.of(origin, target, self.log.n_pois)

    @cached_property
    def own_hours(self) -> UserSums:
        """By `visits.find(user, place)` and the local hour."""
        return UserSums.of(self.visits.find(self.user, self.poi), self.log.hour[self.liked], 24)

    @cached_property
    def hours(self) -> np.ndarray:
        """(24, places) the check-ins in each hour and the two beside it."""
        cells = self.log.hour[self.liked] * self.log.n_pois + self.poi
        counts = np.bincount(cells, minlength=24 * self.log.n_pois).reshape(24, -1).astype(np.float32)
        return np.roll(counts, -1, axis=0) + counts + np.roll(counts, 1, axis=0)

    @cached_property
    def hour_shares(self) -> np.ndarray:
        """(24, places) each hour's share of a place's check-ins. With few, it leans on its category's shares."""
        category = self.log.catalogue.category
        prior = 3 * _PRIOR_CHECKINS
        overall = (self.hours.sum(axis=1, keepdims=True) + 1) / (self.hours.sum() + 24)
        by_category = np.array([np.bincount(category, counts) for counts in self.hours])
        by_category = (by_category + prior * overall) / (by_category.sum(axis=0) + prior)
        return ((self.hours + prior * by_category[:, category]) / (self.hours.sum(axis=0) + prior)).astype(np.float32)

    @cached_property
    def departures(self) -> UserSums:
        """By user and place, the visits that another check-in has followed."""
        user, origin, _ = self._steps
        return UserSums.of(user, origin, self.log.n_pois)

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The user and the two places of each step between liked check-ins."""
        is_liked = np.zeros(len(self.log) + 1, bool)
        is_liked[self.liked] = True
        after = self.liked[is_liked[self.log.previous[self.liked]]]
        return self.log.user[after], self.log.poi[self.log.previous[after]], self.log.poi[after]
