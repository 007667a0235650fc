"""A metric of your own: `leaderboard --metric docs/examples/rbp.py:rbp`."""

import numpy as np

from bench.evaluate import Metric, Ranks

PERSISTENCE = 0.8
"""The chance that a reader goes on from one place in the list to the next."""


def rank_biased_precision(ranks: Ranks) -> np.ndarray:
    """One value for each query. A miss has an infinite rank, so it adds nothing."""
    return (1 - PERSISTENCE) * ranks.total(PERSISTENCE ** (ranks.rank - 1))


RBP = Metric(rank_biased_precision, name="rbp", title="RBP")
