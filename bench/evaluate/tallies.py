"""Every metric as per-user sums, from stored ranks or pair scores, so that users can be resampled."""

import numpy as np

from bench.evaluate.metrics import NEGATIVES, auc_by_group, next_values, share_below, topk_values
from bench.stats.users import UserSums


def tally_answers(
    task: str, answers: np.ndarray, user: np.ndarray, n_users: int, threshold: float | None
) -> dict[str, UserSums]:
    """`user` belongs to each answer, and counts from 0. Outside `next`, a user has one query."""
    if not len(answers):
        return {}
    if task == "ctr":
        assert threshold is not None
        return _tally_pairs(answers, user, n_users, threshold)
    if task == "next":
        values = next_values(answers)
    else:
        user, query = np.unique(user, return_inverse=True)
        values = topk_values(answers, query)
    return {name: UserSums.of(each, user, n_users) for name, each in values.items()}


def _tally_pairs(scores: np.ndarray, user: np.ndarray, n_users: int, threshold: float) -> dict[str, UserSums]:
    positive, uniform = scores[:, 0], scores[:, 1]
    tallies = {"user_auc": UserSums.of(auc_by_group(positive, uniform, user), np.unique(user), n_users)}
    for name, cut in {"f1": threshold, "f1_at_zero": 0}.items():
        right, wrong = positive >= cut, uniform >= cut
        tallies[name] = UserSums(
            np.bincount(user, 2.0 * right, n_users), np.bincount(user, 1.0 + right + wrong, n_users)
        )
    for name, negative in zip(NEGATIVES, scores.T[1:], strict=True):
        if (drawn := ~np.isnan(negative)).any():
            tallies[name] = UserSums.of(_auc_terms(positive[drawn], negative[drawn]), user[drawn], n_users)
    return tallies


def _auc_terms(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """DeLong's placements. Their mean is the pooled AUC, and resampling them moves it as recomputing it would."""
    beats, is_beaten = share_below(positive, negative), 1 - share_below(negative, positive)
    return beats + is_beaten - beats.mean()
