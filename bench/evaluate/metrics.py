"""Metrics as plain functions of ranks and pair scores. Definitions are trec_eval's.

A rank counts from 1. `MISS` stands for a target that no list can hold.
"""

import numpy as np

MISS = 0
PRIMARY = {"next": "mrr", "topk": "recall@20", "ctr": "auc"}
NEXT_CUTOFFS = (1, 5, 10, 20)
TOPK_CUTOFFS = (5, 10, 20, 50, 100)
NEGATIVES = ("auc", "auc_nearby", "auc_same_category")
"""The metric that each kind of negative gives."""


def next_values(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """Each query's metrics, from the rank of its one target."""
    rank = np.where(ranks == MISS, np.inf, ranks)
    accuracy = {f"acc@{k}": (rank <= k).astype(float) for k in NEXT_CUTOFFS}
    return {"mrr": 1 / rank, **accuracy, "ndcg@10": (rank <= 10) / np.log2(rank + 1)}


def topk_values(ranks: np.ndarray, query: np.ndarray) -> dict[str, np.ndarray]:
    """Each query's metrics, from the ranks of all its targets."""
    rank = np.where(ranks == MISS, np.inf, ranks)
    targets = np.bincount(query)
    values: dict[str, np.ndarray] = {}
    for k in TOPK_CUTOFFS:
        hits = np.bincount(query, rank <= k)
        ideal = np.cumsum(1 / np.log2(np.arange(k) + 2))[np.minimum(targets, k) - 1]
        values |= {
            f"precision@{k}": hits / k,
            f"recall@{k}": hits / targets,
            f"f1@{k}": 2 * hits / (k + targets),
            f"hr@{k}": (hits > 0).astype(float),
            f"ndcg@{k}": np.bincount(query, (rank <= k) / np.log2(rank + 1)) / ideal,
        }
    return values


def ranking_metrics(task: str, ranks: np.ndarray, query: np.ndarray) -> dict[str, float]:
    """Means over queries, for `next` or `topk`."""
    values = next_values(ranks) if task == "next" else topk_values(ranks, query)
    return {name: float(per_query.mean()) for name, per_query in values.items()}


def best_ranks(reachable: np.ndarray, query: np.ndarray) -> np.ndarray:
    """The ranks that a perfect model would get, which give the ceiling of each metric."""
    ranks = np.full(len(query), MISS)
    ranks[reachable] = np.arange(reachable.sum()) - np.searchsorted(query[reachable], query[reachable]) + 1
    return ranks


def auc_by_group(positive: np.ndarray, negative: np.ndarray, group: np.ndarray) -> np.ndarray:
    """In each group of pairs, how often a positive outscores a negative. Ties count half."""
    _, group, sizes = np.unique(group, return_inverse=True, return_counts=True)
    level = np.unique(np.concatenate([positive, negative]), return_inverse=True)[1]
    keys = np.tile(group, 2) * len(level) + level
    positives, negatives = keys[: len(group)], np.sort(keys[len(group) :])
    beaten = (np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")) / 2
    in_earlier_groups = np.cumsum(sizes) - sizes
    return np.bincount(group, beaten - in_earlier_groups[group]) / sizes**2


def share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of `others` that are lower. Equals count half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))


def auc(positive: np.ndarray, negative: np.ndarray) -> float:
    return float(share_below(positive, negative).mean())


def f1_at(thresholds: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """F1 when a score at or above the threshold means yes."""
    right, wrong = (len(scores) - np.searchsorted(np.sort(scores), thresholds) for scores in (positive, negative))
    return 2 * right / (right + wrong + len(positive))


def best_threshold(pair_scores: np.ndarray) -> float:
    """The threshold with the highest F1 against uniform negatives."""
    positive, negative = pair_scores[:, 0], pair_scores[:, 1]
    thresholds = np.unique(positive)
    return float(thresholds[f1_at(thresholds, positive, negative).argmax()])


def ctr_metrics(pair_scores: np.ndarray, query: np.ndarray, threshold: float) -> dict[str, float]:
    """From (pairs, 4) scores: the positive, then a uniform, a nearby and a same-category negative or NaN."""
    positive, uniform, *harder = pair_scores.T
    f1, f1_at_zero = f1_at(np.array([threshold, 0]), positive, uniform).tolist()
    metrics = {
        "auc": auc(positive, uniform),
        "user_auc": float(auc_by_group(positive, uniform, query).mean()),
        "f1": f1,
        "f1_at_zero": f1_at_zero,
    }
    for name, negative in zip(NEGATIVES[1:], harder, strict=True):
        drawn = ~np.isnan(negative)
        if drawn.any():
            metrics[name] = auc(positive[drawn], negative[drawn])
    return metrics
