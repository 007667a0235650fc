"""Factorised personalised Markov chains (Rendle, Freudenthaler and Schmidt-Thieme, WWW 2010).

With l the last POI and q a uniform negative,

    s(p) = U_u · V_p + L_l · M_p        loss = softplus(s(q) − s(p)) + l2 · squared norms of the rows used

Departures from the paper: a basket is one check-in, and training is Adam on mini-batches, in the `default`
preset with several negatives for each transition. The settings behind the published next-POI figures are not
known, so the `paper` preset has common ones.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries, Trial
from bench.kit.bpr import bpr_loss_of_states
from bench.kit.layers import Embedding
from bench.kit.next_poi import NextPoiModel, NextPoiSettings


class FpmcSettings(NextPoiSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list fpmc` shows those in use."""

    width: PositiveInt = 64
    negatives: PositiveInt = 8
    """The number of negatives for each transition. Their losses are averaged."""
    l2: NonNegativeFloat = 1e-3
    learning_rate: PositiveFloat = 5e-3
    epochs: PositiveInt = 100
    validate_every: PositiveInt = 5
    patience: PositiveInt = 4

    paper: ClassVar = {"width": 64, "negatives": 1, "l2": 1e-4, "learning_rate": 1e-3, "batch_size": 1024}

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 64, 128]),
            "negatives": trial.suggest_int("negatives", 1, 16, log=True),
            "l2": trial.suggest_float("l2", 1e-5, 1e-2, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True),
        }


class _Factors(nn.Module):
    def __init__(self, train: Checkins, width: int) -> None:
        super().__init__()
        self.users = Embedding(train.n_users, width, 0.01)
        self.sources = Embedding(train.n_pois, width, 0.01)
        self.candidates = nn.Parameter(torch.randn(train.n_pois, 2 * width) * 0.01)
        """The (n_pois, 2 · width) tables V and M side by side, so that one product gives both terms of s."""


class Fpmc(NextPoiModel):
    settings: FpmcSettings
    network: _Factors
    title = "FPMC"
    tasks = ("next",)
    version = 1
    cost = 45

    def note(self) -> str:
        return f"{self.settings.negatives} negatives a transition" if self.settings.negatives > 1 else ""

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Factors(train, self.settings.width)

    def loss(self, batch: np.ndarray) -> Tensor:
        asking = self._asking(self.queries[batch])
        targets = self.tensor(self.targets[batch])
        negatives = self.other_pois(targets, self.settings.negatives)
        return bpr_loss_of_states(asking, self.network.candidates, targets, negatives, 2 * self.settings.l2)

    def score(self, queries: Queries) -> Tensor:
        return self._asking(queries) @ self.network.candidates.T

    def _asking(self, queries: Queries) -> Tensor:
        """The (queries, 2 · width) vectors U_u and L_l side by side."""
        user = self.tensor(queries.user)
        last = self.tensor(queries.last_poi)
        return torch.cat([self.network.users(user), self.network.sources(last)], dim=1)
