"""Why a place is recommended. Each reason has a condition, and is shown only if the check-ins bear it out.

A reason that speaks of other people needs several of them, so that it tells of nobody's visit.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.errors import ModelError
from bench.kit.checkins import DAY_SECONDS
from bench.kit.geo import km_between
from bench.kit.ragged import Ragged
from bench.serve.facts import Facts
from bench.serve.privacy import MIN_VISITORS

_SEVERAL = 3
_LATELY_SECONDS = 14 * DAY_SECONDS
_NEARBY_KM = 2
_AREA_KM = 1
_POPULAR_VISITORS = 10
_MIN_FRIENDS = 5
_SHARED_PLACES = 2
_SUITING_SHARE = 0.25
_SHOWN = 3
_LEAST_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class Picks:
    """The entries of some lists. Each array has one value for each entry."""

    facts: Facts
    user: np.ndarray
    place: np.ndarray
    last_place: np.ndarray
    """Where the user last checked in, or -1."""
    km: np.ndarray
    time: np.ndarray
    local_time: np.ndarray
    """NaN unless a time was given."""
    is_visited: np.ndarray

    @cached_property
    def visit(self) -> np.ndarray:
        return self.facts.visits.find(self.user, self.place)

    @cached_property
    def n_visits(self) -> np.ndarray:
        return self.facts.visits.counts[self.visit]

    @cached_property
    def has_crowd(self) -> np.ndarray:
        """Whether a reason may speak of the place's other visitors."""
        return self.facts.history.is_public[self.place] & (self.facts.visitors[self.place] >= MIN_VISITORS)

    @cached_property
    def n_own_steps(self) -> np.ndarray:
        return self.facts.own_steps.count(self.facts.visits.find(self.user, self.last_place), self.place) * (
            self.last_place >= 0
        )


def _comes_often(picks: Picks) -> np.ndarray:
    return picks.n_visits >= _SEVERAL


def _came_lately(picks: Picks) -> np.ndarray:
    facts = picks.facts
    latest = facts.log.time[facts.liked[facts.visits.latest[picks.visit]]]
    return (picks.n_visits > 0) & (np.fmax(picks.time, facts.log.time[-1]) - latest <= _LATELY_SECONDS)


def _came_next(picks: Picks) -> np.ndarray:
    return picks.n_own_steps > 0


def _suits_the_time(picks: Picks) -> np.ndarray:
    facts = picks.facts
    is_timed = ~np.isnan(picks.local_time)
    if not (is_timed.any() and facts.history.has_hours):
        return np.zeros(len(is_timed), bool)
    hour = np.nan_to_num(picks.local_time).astype(np.int64) % DAY_SECONDS // 3600
    own = sum(facts.own_hours.count(picks.visit, (hour + shift) % 24) for shift in (-1, 0, 1))
    everyones = facts.hours[hour, picks.place]
    total = facts.hours[:, picks.place].sum(axis=0) / 3
    suits_user = own >= np.maximum(_SEVERAL, _SUITING_SHARE * picks.n_visits)
    suits_crowd = picks.has_crowd & (everyones >= np.maximum(_SEVERAL, _SUITING_SHARE * total))
    return is_timed & (suits_user | suits_crowd)


def _is_nearby(picks: Picks) -> np.ndarray:
    return picks.km <= _NEARBY_KM


def _likes_the_kind(picks: Picks) -> np.ndarray:
    log = picks.facts.log
    category = log.catalogue.category[picks.place]
    elsewhere = picks.facts.kinds.count(picks.user, category) - picks.n_visits
    return (category < log.n_categories) & (elsewhere >= _SEVERAL)


def _others_came_next(picks: Picks) -> np.ndarray:
    others = picks.facts.steppers.count(picks.last_place, picks.place) - (picks.n_own_steps > 0)
    # Those who leave a home are its household.
    leaves_public_place = picks.facts.history.is_public[picks.last_place] & (picks.last_place != picks.place)
    return picks.has_crowd & leaves_public_place & (others >= _SEVERAL)


def _knows_the_area(picks: Picks) -> np.ndarray:
    visited, points = picks.facts.visited, picks.facts.log.catalogue.points
    own = Ragged(visited.indptr, visited.indices).take(picks.user)
    place = picks.place[own.owner]
    is_near = (own.values != place) & (km_between(points[own.values], points[place]) <= _AREA_KM)
    return np.bincount(own.owner, is_near, len(own)) >= _SEVERAL


def _is_popular(picks: Picks) -> np.ndarray:
    visitors = picks.facts.visitors
    usual = np.median(visitors[: len(picks.facts.history.catalogue)])
    return picks.has_crowd & (visitors[picks.place] >= max(_POPULAR_VISITORS, usual))


def _friends_go(picks: Picks) -> np.ndarray:
    facts = picks.facts
    friends = Ragged(facts.friends.indptr, facts.friends.indices).take(picks.user)
    has_been = facts.visits.count(friends.values, picks.place[friends.owner]) > 0
    count = np.bincount(friends.owner, has_been, len(friends))
    return picks.has_crowd & (friends.lengths >= _MIN_FRIENDS) & (count >= _SEVERAL)


def _similar_users_go(picks: Picks) -> np.ndarray:
    facts = picks.facts
    users, owner = np.unique(picks.user, return_inverse=True)
    similar = facts.visited[users] @ facts.public_visitors
    is_other = similar.indices != np.repeat(users, np.diff(similar.indptr))
    similar.data = ((similar.data >= _SHARED_PLACES) & is_other).astype(np.float32)
    similar.eliminate_zeros()
    return picks.has_crowd & ((similar @ facts.visited).toarray()[owner, picks.place] >= _SEVERAL)


# By the kind of evidence, in the order that serves a model which weighs none.
REASONS: dict[str, tuple[str, Callable[[Picks], np.ndarray]]] = {
    "frequency": ("you often come here", _comes_often),
    "steps": ("you have come here next before", _came_next),
    "rhythm": ("it suits the time", _suits_the_time),
    "recency": ("you were here lately", _came_lately),
    "distance": ("it is nearby", _is_nearby),
    "category": ("you like this kind of place", _likes_the_kind),
    "friends": ("some of your friends go here", _friends_go),
    "crowd_steps": ("others go here next", _others_came_next),
    "popularity": ("it is popular", _is_popular),
    "area": ("it is in an area that you know", _knows_the_area),
    "similar_users": ("people who share your places go here", _similar_users_go),
}
_ONLY_IF_WEIGHED = ("similar_users",)  # It is the dearest to check.


def reasons_for(picks: Picks, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each entry, the true reasons that the model weighs most, or else the first true ones."""
    if unknown := weights.keys() - REASONS.keys():
        raise ModelError(f"it weighs the unknown reason {min(unknown)!r}. Choose from: {', '.join(REASONS)}.")
    count = len(picks.place)
    kinds = [kind for kind in REASONS if kind in weights or kind not in _ONLY_IF_WEIGHED]
    holds = np.column_stack([REASONS[kind][1](picks) for kind in kinds])
    weight = np.column_stack([weights.get(kind, np.zeros(count)) for kind in kinds]).clip(min=0) * holds
    weight[weight < _LEAST_WEIGHT * weight.max(axis=1, keepdims=True)] = 0
    weight = np.where(weight.any(axis=1, keepdims=True), weight, holds)
    main = np.argsort(-weight, axis=1, kind="stable")[:, :_SHOWN]
    main[np.take_along_axis(weight, main, axis=1) == 0] = -1
    choices, choice = np.unique(main, axis=0, return_inverse=True)
    words = np.array(["; ".join(REASONS[kinds[at]][0] for at in row if at >= 0) for row in choices], object)
    last_resort = np.where(picks.is_visited, "you have been here before", "it is new to you")
    return np.where(main[:, 0] >= 0, words[choice.ravel()], last_resort)
