"""The user's own visit counts, with ties broken by training popularity.

s(u, i) = u's visits to i up to the cut-off + i's share of the training check-ins. In `topk` and `ctr`
every candidate is new to the user, so only the second term is left.
"""

import numpy as np

from bench.kit import Checkins, Context, Queries
from bench.kit.ragged import Ragged
from bench.kit.sparse_scores import SparseModel, SparseScores


class Frequency(SparseModel):
    title = "Frequency"
    tasks = ("next", "topk", "ctr")
    version = 1
    cost = 1
    uses_gpu = False

    def fit(self, train: Checkins, context: Context) -> None:
        self._share = train.popularity / len(train)

    def score_sparsely(self, queries: Queries) -> SparseScores:
        history = queries.history()
        pois = Ragged(history.offsets, queries.log.poi[history.values])
        return SparseScores(self._share, pois, np.ones(len(pois.values)))
