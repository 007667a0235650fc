"""The most visited places, for everyone.

s(u, i) = the number of distinct users who visited i in training.
"""

import numpy as np

from bench.kit import Checkins, Context, Queries
from bench.kit.ragged import Ragged
from bench.kit.sparse_scores import SparseModel, SparseScores


class Popularity(SparseModel):
    title = "Popularity"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 1
    uses_gpu = False
    personalised = False

    def fit(self, train: Checkins, context: Context) -> None:
        self._visitors = train.visitors.astype(np.float32)

    def score_sparsely(self, queries: Queries) -> SparseScores:
        nothing = Ragged.from_lengths(np.zeros(len(queries), np.int64), np.zeros(0, np.int64))
        return SparseScores(self._visitors, nothing, np.zeros(0))
