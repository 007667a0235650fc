"""The metrics of `ctr`, from the scores of visited places and their negatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.evaluate.metric import BaseMetric
from bench.stats.users import UserSums

POSITIVE, UNIFORM, NEARBY, SAME_CATEGORY = range(4)


@dataclass(frozen=True, eq=False)
class PairScores:
    """The scores that one fitted model gave."""

    scores: np.ndarray
    """(pairs, 4) the place visited, then a uniform, a nearby and a same-category negative, or NaN."""
    user: np.ndarray
    """For each pair, its user, below `n_users`."""
    n_users: int
    threshold: float
    """The score from which the model is taken to say yes."""


@dataclass(frozen=True)
class PairMetric(BaseMetric):
    user_sums: Callable[[PairScores], UserSums]


def auc_by_group(positive: np.ndarray, negative: np.ndarray, group: np.ndarray) -> np.ndarray:
    """In each group of pairs, how often a positive outscores a negative. Ties count half."""
    _, group, sizes = np.unique(group, return_inverse=True, return_counts=True)
    level = np.unique(np.concatenate([positive, negative]), return_inverse=True)[1]
    keys = np.tile(group, 2) * len(level) + level
    positives = keys[: len(group)]
    negatives = np.sort(keys[len(group) :])
    beaten = (np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")) / 2
    in_earlier_groups = np.cumsum(sizes) - sizes
    return np.bincount(group, beaten - in_earlier_groups[group]) / sizes**2


def share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of `others` that are lower. Equals count half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))


def best_threshold(scores: np.ndarray) -> float:
    """The threshold with the highest F1 against uniform negatives."""
    positive = np.sort(scores[:, POSITIVE])
    negative = np.sort(scores[:, UNIFORM])
    thresholds = np.unique(positive)
    right = len(positive) - np.searchsorted(positive, thresholds)
    wrong = len(negative) - np.searchsorted(negative, thresholds)
    return float(thresholds[np.argmax(2 * right / (right + wrong + len(positive)))])


def _auc(pairs: PairScores, kind: int) -> UserSums:
    """DeLong's placements. Their mean is the pooled AUC, and resampling them moves it as recomputing it would."""
    is_drawn = ~np.isnan(pairs.scores[:, kind])
    positive = pairs.scores[is_drawn, POSITIVE]
    negative = pairs.scores[is_drawn, kind]
    if not is_drawn.any():
        return UserSums(np.zeros(pairs.n_users), np.zeros(pairs.n_users))
    beats = share_below(positive, negative)
    is_beaten = 1 - share_below(negative, positive)
    return UserSums.of(beats + is_beaten - beats.mean(), pairs.user[is_drawn], pairs.n_users)


def _user_auc(pairs: PairScores) -> UserSums:
    values = auc_by_group(pairs.scores[:, POSITIVE], pairs.scores[:, UNIFORM], pairs.user)
    return UserSums.of(values, np.unique(pairs.user), pairs.n_users)


def _f1(pairs: PairScores, threshold: float | None = None) -> UserSums:
    says_yes = pairs.scores >= (pairs.threshold if threshold is None else threshold)
    right, wrong = says_yes[:, POSITIVE], says_yes[:, UNIFORM]
    return UserSums(
        sums=np.bincount(pairs.user, 2.0 * right, pairs.n_users),
        counts=np.bincount(pairs.user, 1.0 + right + wrong, pairs.n_users),
    )


AUC = PairMetric(partial(_auc, kind=UNIFORM), name="auc", title="AUC")
USER_AUC = PairMetric(_user_auc, name="user_auc", title="User AUC")
F1 = PairMetric(_f1, name="f1", title="F1")
F1_AT_ZERO = PairMetric(partial(_f1, threshold=0), name="f1_at_zero", title="F1 at 0")
AUC_NEARBY = PairMetric(partial(_auc, kind=NEARBY), name="auc_nearby", title="AUC (nearby)")
AUC_SAME_CATEGORY = PairMetric(partial(_auc, kind=SAME_CATEGORY), name="auc_same_category", title="AUC (same category)")
