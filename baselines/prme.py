"""Personalised ranking metric embedding (Feng et al., IJCAI 2015).

With l the last POI and Δ the time until the target,

    D = ‖X_u − P_p‖²                                      if Δ > τ
    D = w · (α ‖X_u − P_p‖² + (1 − α) ‖S_l − S_p‖²)       otherwise,      s(p) = −D

w is 1, or (1 + km(l, p))^0.25 for PRME-G (`geographic`). The loss is BPR against a uniform negative, which
takes its own w, plus an L2 term on the rows used.

Departures from the paper: Δ is known only under `--target-time`; otherwise the second form always applies.
After a POI outside the catalogue, the first does. Visited POIs stay candidates. Training is Adam on
mini-batches, so the `paper` preset has the paper's sizes but not its rate or λ.
"""

from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries, Trial
from bench.kit.geo import unit_vectors
from bench.kit.layers import Embedding, distances_km, lookup
from bench.kit.model import join_notes
from bench.kit.next_poi import NextPoiModel, NextPoiSettings
from bench.kit.training import Share


class PrmeSettings(NextPoiSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list prme` shows those in use."""

    width: PositiveInt = 64
    alpha: Share = 0.8
    gap_hours: PositiveFloat = 6
    """The threshold τ. After a longer gap, the last POI has no say."""
    geographic: bool = True
    l2: NonNegativeFloat = 3e-3
    learning_rate: PositiveFloat = 5e-3
    epochs: PositiveInt = 100
    validate_every: PositiveInt = 5
    patience: PositiveInt = 4

    paper: ClassVar = {"width": 60, "alpha": 0.2, "geographic": False}

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 64, 128]),
            "alpha": trial.suggest_float("alpha", 0.1, 0.95),
            "geographic": trial.suggest_categorical("geographic", [False, True]),
            "l2": trial.suggest_float("l2", 1e-5, 3e-2, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True),
        }


class _Spaces(nn.Module):
    def __init__(self, train: Checkins, width: int) -> None:
        super().__init__()
        self.users = Embedding(train.n_users, width, 0.01)
        self.preference = Embedding(train.n_pois, width, 0.01)
        self.sequence = Embedding(train.n_pois, width, 0.01)


class Prme(NextPoiModel):
    settings: PrmeSettings
    network: _Spaces
    title = "PRME"
    tasks = ("next",)
    version = 1
    cost = 45

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        self._points = self.tensor(train.catalogue.points)
        return _Spaces(train, self.settings.width)

    def loss(self, batch: np.ndarray) -> Tensor:
        queries = self.queries[batch]
        targets = self.tensor(self.targets[batch])
        pair = torch.cat([targets[:, None], self.other_pois(targets)], dim=1)
        asking = self._asking(queries)
        offered = [lookup(space.weight, pair) for space in (self.network.preference, self.network.sequence)]
        squares = [(one[:, None] - other).square().sum(dim=2) for one, other in zip(asking, offered, strict=True)]
        distance = self._mix(queries, *squares, points=self._points[pair])
        norms = sum(rows.square().sum() for rows in (*asking, *offered))
        return F.softplus(distance[:, 0] - distance[:, 1]).mean() + self.settings.l2 * norms / len(batch)

    def score(self, queries: Queries) -> Tensor:
        offered = (self.network.preference.weight, self.network.sequence.weight)
        squares = [
            torch.addmm(one.square().sum(dim=1, keepdim=True) + other.square().sum(dim=1), one, other.T, alpha=-2)
            for one, other in zip(self._asking(queries), offered, strict=True)
        ]
        return -self._mix(queries, *squares, points=self._points)

    def note(self) -> str:
        return join_notes({"PRME-G": self.settings.geographic, "the gap switch needs --target-time": True})

    def _asking(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """The (queries, width) points X_u of the users, and S_l of their last POIs."""
        return self.network.users(self.tensor(queries.user)), self.network.sequence(self.tensor(queries.last_poi))

    def _mix(self, queries: Queries, *squares: Tensor, points: Tensor) -> Tensor:
        """The (queries, candidates) distances D, from the squared distances in the two spaces.

        `points` holds the candidates' positions as unit vectors.
        """
        settings = self.settings
        log = queries.log
        preference, sequence = squares
        follows = queries.last_poi < log.n_pois
        if queries.target_time is not None:
            follows &= queries.target_time - log.time[queries.last] <= settings.gap_hours * 3600
        mixed = torch.lerp(sequence, preference, settings.alpha)
        if settings.geographic:
            here = self.tensor(unit_vectors(log.lat[queries.last], log.lon[queries.last]))
            mixed = mixed * (1 + distances_km(here[:, None], points)[:, 0]).sqrt().sqrt()
        return torch.where(self.tensor(follows)[:, None], mixed, preference)
