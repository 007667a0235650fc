"""Models that score by the dot product of a user's vector and a POI's, and train on the BPR loss."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bench.kit.checkins import Checkins
from bench.kit.context import Context
from bench.kit.queries import Queries
from bench.kit.sampling import TripleSampler
from bench.kit.training import NeuralModel


class PairwiseModel(NeuralModel):
    """The network takes no input and returns one vector for each user, then one for each POI.

    A batch is (3, size) rows of that table: users, visited POIs and negatives. A user who was not seen in
    training gets the mean of the users' vectors.
    """

    @abstractmethod
    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        """The untrained network."""

    def build(self, train: Checkins, context: Context) -> nn.Module:
        self._n_users = train.n_users
        self._sampler = TripleSampler(train.visited, context.device)
        return self.build_network(train, context)

    def batches(self, epoch: int) -> Sequence[Tensor]:
        triples = self._sampler.draw()
        triples[1:] += self._n_users
        if len(self._sampler) == 0:
            return []
        return triples.split(self.settings.batch_size, dim=1)

    def prepare_scoring(self) -> None:
        vectors = self.network().detach()
        users = vectors[: self._n_users]
        self._pois = vectors[self._n_users :]
        self._users = torch.cat([users, users.mean(dim=0, keepdim=True)])

    def score(self, queries: Queries) -> Tensor:
        return self._users[queries.known_user] @ self._pois.T

    def score_pairs(self, queries: Queries, query: np.ndarray, poi: np.ndarray) -> Tensor:
        return (self._users[queries.known_user[query]] * self._pois[poi]).sum(dim=1)
