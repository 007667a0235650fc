"""What a model's top ten are like, apart from being right. They need the data, so they are measured in the run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.evaluate.metric import BaseMetric
from bench.evaluate.metrics.pairs import share_below
from bench.kit.geo import distance_km
from bench.protocol.problem import Problem

LIST_LENGTH = 10


@dataclass(frozen=True)
class ListMetric(BaseMetric):
    measure: Callable[[np.ndarray, Problem], np.ndarray]
    """From each test query's top ten, padded with -1, it gives a value or NaN for each; or else one for all."""


def _coverage(lists: np.ndarray, problem: Problem) -> np.ndarray:
    return np.array(len(np.unique(lists[lists >= 0])) / problem.train.n_pois)


def _popularity(lists: np.ndarray, problem: Problem) -> np.ndarray:
    percentile = share_below(problem.train.popularity, problem.train.popularity)
    is_listed = lists >= 0
    with np.errstate(invalid="ignore"):
        return (percentile[lists] * is_listed).sum(axis=1) / is_listed.sum(axis=1)


def _category_hit(lists: np.ndarray, problem: Problem) -> np.ndarray:
    log, test = problem.split.log, problem.test
    top, wanted = lists[test.query, 0], log.category[test.rows]
    is_same = log.catalogue.share_category(log.catalogue.category[top], wanted)
    is_known = (wanted < log.n_categories) & (top >= 0)
    return np.fmax.reduceat(np.where(is_known, is_same, np.nan), _first_targets(problem))


def _km(lists: np.ndarray, problem: Problem) -> np.ndarray:
    log, test = problem.split.log, problem.test
    top = lists[test.query, 0]
    km = distance_km(log.catalogue.lat[top], log.catalogue.lon[top], log.lat[test.rows], log.lon[test.rows])
    return np.fmin.reduceat(np.where(top < 0, np.nan, km), _first_targets(problem))


def _first_targets(problem: Problem) -> np.ndarray:
    return np.searchsorted(problem.test.query, np.arange(len(problem.test.queries)))


COVERAGE = ListMetric(
    _coverage,
    name="coverage@10",
    title="Coverage@10",
    explanation="Coverage: the share of the catalogue that is in some top ten. It has no test.",
)
POPULARITY = ListMetric(
    _popularity,
    name="popularity@10",
    title="Popularity@10",
    lower_is_better=True,
    explanation="Popularity: the top ten's mean percentile by training check-ins. A random list has 0.5.",
)
CATEGORY_HIT = ListMetric(
    _category_hit,
    name="category_hit@1",
    title="Category hit@1",
    explanation="Category hit: how often the top answer shares a category with a target.",
)
KM = ListMetric(
    _km,
    name="km@1",
    title="Distance@1 (km)",
    lower_is_better=True,
    digits=2,
    explanation="Km: the mean distance from the top answer to the nearest target.",
)
BY_USER = (POPULARITY, CATEGORY_HIT, KM)
"""Those that are stored as per-user sums, in this order. Coverage is no mean over users, so it has no test."""
BEYOND = (COVERAGE, *BY_USER)
