"""What a model's top answers are like, apart from being right."""

import numpy as np

from bench.evaluate.metrics import share_below
from bench.kit.geo import distance_km
from bench.protocol.problem import Problem
from bench.stats.users import UserSums

LIST_LENGTH = 10
BEYOND = ("coverage@10", "popularity@10", "category_hit@1", "km@1")
BY_USER = BEYOND[1:]
"""Coverage is no mean over users, so it has no interval or test."""
LOWER_IS_BETTER = ("popularity@10", "km@1")


def measure_lists(lists: np.ndarray, problem: Problem) -> tuple[dict[str, float], np.ndarray]:
    """From each test query's top POIs, padded with -1: the metrics, and (BY_USER, 2, users) sums and counts."""
    evaluation_set, train = problem.test, problem.train
    log, catalogue = problem.split.log, train.catalogue
    users, user = np.unique(evaluation_set.queries.user, return_inverse=True)
    top, rows = lists[evaluation_set.query, 0], evaluation_set.rows
    known = (log.category[rows] < log.n_categories) & (top >= 0)
    same_category = np.where(known, catalogue.share_category(catalogue.category[top], log.category[rows]), np.nan)
    km = np.where(top < 0, np.nan, distance_km(catalogue.lat[top], catalogue.lon[top], log.lat[rows], log.lon[rows]))
    # Among several targets, the one that suits the top answer best counts.
    firsts = np.searchsorted(evaluation_set.query, np.arange(len(lists)))
    listed = lists >= 0
    with np.errstate(invalid="ignore"):
        popularity = (share_below(train.popularity, train.popularity)[lists] * listed).sum(axis=1) / listed.sum(axis=1)
    values = (popularity, np.fmax.reduceat(same_category, firsts), np.fmin.reduceat(km, firsts))
    tallies = [UserSums.of(each, user, len(users)) for each in values]
    metrics = {name: tally.value for name, tally in zip(BY_USER, tallies, strict=True) if tally.counts.any()}
    coverage = len(np.unique(lists[listed])) / train.n_pois
    return {"coverage@10": coverage} | metrics, np.array([[tally.sums, tally.counts] for tally in tallies])
