"""The most visited places, for everyone.

s(u, i) = the number of distinct users who visited i in training.
"""

import numpy as np

from bench.kit import Checkins, Context, Model, Queries


class Popularity(Model):
    title = "Popularity"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 1
    uses_gpu = False
    personalised = False

    def fit(self, train: Checkins, context: Context) -> None:
        self._visitors = train.visitors.astype(np.float32)

    def score(self, queries: Queries) -> np.ndarray:
        return np.tile(self._visitors, (len(queries), 1))
