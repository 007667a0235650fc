"""Item-based nearest neighbours (Deshpande and Karypis, ACM TOIS 2004).

With Y the binary user–POI matrix and n_i the number of i's visitors,

    W_ji = (YᵀY)_ji / (√(n_i n_j) + shrink),  W_ii = 0,  the largest `neighbours` kept in each column;  s = YW

Departures from the paper: the shrink term is a later, common addition, which the `paper` preset leaves out.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy import sparse

from bench.kit import Checkins, Context, Settings, Trial
from bench.kit.profiles import ProfileModel

_BLOCK_POIS = 1024


class ItemKnnSettings(Settings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list itemknn` shows those in use."""

    neighbours: PositiveInt = 500
    shrink: NonNegativeFloat = 50

    paper: ClassVar = {"neighbours": 20, "shrink": 0}

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "neighbours": trial.suggest_int("neighbours", 10, 1000, log=True),
            "shrink": trial.suggest_float("shrink", 0, 500),
        }


class ItemKnn(ProfileModel):
    settings: ItemKnnSettings
    title = "ItemKNN"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 1
    uses_gpu = False

    def note(self) -> str:
        return "with shrinkage" if self.settings.shrink > 0 else ""

    def learn(self, train: Checkins, context: Context) -> None:
        visitors = sparse.csr_array(train.visited.T)
        blocks = []
        for start in range(0, train.n_pois, _BLOCK_POIS):
            shared = (visitors[start : start + _BLOCK_POIS] @ train.visited).tocoo()
            differ = shared.row + start != shared.col
            row = shared.row[differ]
            source = shared.col[differ]
            count = shared.data[differ]
            weight = count / (np.sqrt(train.visitors[row + start] * train.visitors[source]) + self.settings.shrink)
            order = np.lexsort((source, -weight, row))
            kept = order[np.arange(len(row)) - np.searchsorted(row[order], row[order]) < self.settings.neighbours]
            blocks.append(sparse.csr_array((weight[kept], (row[kept], source[kept])), shared.shape))
        self._weights = sparse.csr_array(sparse.vstack(blocks).T)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return (self.train.visited[users] @ self._weights).toarray()

    def count_parameters(self) -> int:
        return self._weights.nnz
