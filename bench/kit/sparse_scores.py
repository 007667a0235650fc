"""Models that score a few places for each query, over a prior that all queries share."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bench.kit.model import Model
from bench.kit.queries import Queries
from bench.kit.ragged import Ragged


@dataclass(frozen=True, eq=False)
class SparseScores:
    """A POI's score is its prior, plus every gain that the query lists for it."""

    prior: np.ndarray
    """The (n_pois,) scores of POIs that are not listed."""
    pois: Ragged
    """Each query's POIs. They may repeat, and `n_pois`, which stands for any POI outside the catalogue, is ignored."""
    gains: np.ndarray
    """One for each of `pois.values`."""

    def dense(self) -> np.ndarray:
        """The (queries, n_pois) scores."""
        shape = (len(self.pois), len(self.prior) + 1)
        sums = np.bincount(self.pois.owner * shape[1] + self.pois.values, self.gains, shape[0] * shape[1])
        return sums.reshape(shape)[:, :-1] + self.prior


class SparseModel(Model):
    """Ranking its answers takes time in proportion to the places that it lists, however large the catalogue is."""

    @abstractmethod
    def score_sparsely(self, queries: Queries) -> SparseScores:
        """The scores of the queries. Those of one query may not depend on the others."""

    def score(self, queries: Queries) -> np.ndarray:
        return self.score_sparsely(queries).dense()
