"""Item-based nearest neighbours (Deshpande and Karypis, ACM TOIS 2004).

With Y the binary user–POI matrix and n_i the number of i's visitors,

    W_ji = (YᵀY)_ji / (√(n_i n_j) + shrink),  W_ii = 0,  the largest `neighbours` kept in each column;  s = YW

Departures from the paper: the shrink term is a later, common addition, which the `paper` preset leaves out.
"""

from typing import Any, ClassVar

import numba
import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from scipy import sparse

from bench.kit import Checkins, Context, Settings, Trial
from bench.kit.profiles import ProfileModel
from bench.kit.simd import parallel_kernel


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
    version = 2
    cost = 1
    uses_gpu = False

    def note(self) -> str:
        return "with shrinkage" if self.settings.shrink > 0 else ""

    def learn(self, train: Checkins, context: Context) -> None:
        visited = train.visited
        visitors = sparse.csr_array(visited.T)
        # A POI has no more neighbours than its visitors have places.
        reach = visitors @ np.diff(visited.indptr).astype(np.float64)
        starts = np.append(0, np.cumsum(np.minimum(reach, min(self.settings.neighbours, train.n_pois)))).astype(
            np.int64
        )
        sources = np.zeros(starts[-1], np.int32)
        weights = np.zeros(starts[-1], np.float32)
        lists = (each.astype(np.int64) for matrix in (visitors, visited) for each in (matrix.indptr, matrix.indices))
        _find_neighbours(*lists, float(self.settings.shrink), starts, sources, weights, torch.get_num_threads())
        by_column = sparse.csc_array((weights, sources, starts), (train.n_pois, train.n_pois))
        by_column.eliminate_zeros()
        self._weights = by_column.tocsr()

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return (self.train.visited[users] @ self._weights).toarray()

    def count_parameters(self) -> int:
        return self._weights.nnz


@parallel_kernel
def _find_neighbours(
    visitor_starts: np.ndarray,
    visitors: np.ndarray,
    place_starts: np.ndarray,
    places: np.ndarray,
    shrink: float,
    starts: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    threads: int,
) -> None:
    """Fill each POI's slice of `sources` and `weights` with its best neighbours. A tie goes to the lower number."""
    n_pois = len(starts) - 1
    for part in numba.prange(threads):
        shared = np.zeros(n_pois, np.int32)
        met = np.empty(n_pois + 1, np.int64)
        values = np.empty(n_pois, np.float32)
        bits = values.view(np.int32)
        keys = np.empty(n_pois, np.int64)
        for poi in range(part, n_pois, threads):
            count = 0
            shared[poi] = 1  # So that it never counts as met.
            for user in visitors[visitor_starts[poi] : visitor_starts[poi + 1]]:
                for other in places[place_starts[user] : place_starts[user + 1]]:
                    # The slot is written every time and kept only for a new POI, which spares a branch.
                    met[count] = other
                    count += shared[other] == 0
                    shared[other] += 1
            shared[poi] = 0

            own_visitors = visitor_starts[poi + 1] - visitor_starts[poi]
            for at in range(count):
                other = met[at]
                their_visitors = visitor_starts[other + 1] - visitor_starts[other]
                values[at] = shared[other] / (np.sqrt(own_visitors * their_visitors) + shrink)
                shared[other] = 0
                # Positive floats are ordered as their bits are.
                keys[at] = (bits[at] + 1) * n_pois - other

            bar = _bar_for(keys[:count], starts[poi + 1] - starts[poi])
            slot = starts[poi]
            for at in range(count):
                if keys[at] >= bar:
                    sources[slot] = met[at]
                    weights[slot] = values[at]
                    slot += 1


@numba.njit
def _bar_for(keys: np.ndarray, wanted: int) -> int:
    """A number that exactly `wanted` of the distinct keys reach. Counting is vectorised, so bisection beats a heap."""
    if len(keys) <= wanted:
        return 0
    low = high = keys[0]
    for at in range(len(keys)):
        low = min(low, keys[at])
        high = max(high, keys[at])
    while True:
        bar = (low + high + 1) // 2
        reached = 0
        for at in range(len(keys)):
            reached += keys[at] >= bar
        if reached == wanted:
            return bar
        if reached > wanted:
            low = bar
        else:
            high = bar - 1
