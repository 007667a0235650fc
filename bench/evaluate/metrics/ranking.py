"""The metrics of `next` and `topk`. Their definitions are trec_eval's."""

import numpy as np

from bench.evaluate.metric import Metric, Ranks


def hit(ranks: Ranks) -> np.ndarray:
    return ranks.hits > 0


def precision(ranks: Ranks) -> np.ndarray:
    return ranks.hits / ranks.cutoff


def recall(ranks: Ranks) -> np.ndarray:
    return ranks.hits / ranks.targets


def f1(ranks: Ranks) -> np.ndarray:
    return 2 * ranks.hits / (ranks.cutoff + ranks.targets)


def reciprocal_rank(ranks: Ranks) -> np.ndarray:
    return 1 / ranks.best


def ndcg(ranks: Ranks) -> np.ndarray:
    ideal_length = np.minimum(ranks.targets, ranks.cutoff).astype(int)
    ideal = np.cumsum(1 / np.log2(np.arange(ideal_length.max()) + 2))[ideal_length - 1]
    return ranks.total(1 / np.log2(ranks.rank + 1)) / ideal


def average_precision(ranks: Ranks) -> np.ndarray:
    """The precision at each hit, summed, over the number of all the query's targets."""
    ascending = ranks.rank[np.lexsort((ranks.rank, ranks.query))]
    hits_so_far = np.arange(len(ascending)) - np.searchsorted(ranks.query, ranks.query) + 1
    return ranks.total(hits_so_far / ascending) / ranks.targets


MRR = Metric(reciprocal_rank, name="mrr", title="MRR")
ACCURACY = Metric(hit, name="acc", title="Acc", needs_cutoff=True)
HIT_RATE = Metric(hit, name="hr", title="HR", needs_cutoff=True)
PRECISION = Metric(precision, name="precision", title="Precision", needs_cutoff=True)
RECALL = Metric(recall, name="recall", title="Recall", needs_cutoff=True)
NDCG = Metric(ndcg, name="ndcg", title="NDCG")
MAP = Metric(average_precision, name="map", title="MAP")
F1 = Metric(f1, name="f1", title="F1", needs_cutoff=True)
