"""The next place from the user, their last place and its hour, trained by the kit's loop."""

from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries, Trial
from bench.kit.next_poi import NextPoiModel, NextPoiSettings


class NextStepSettings(NextPoiSettings):
    width: int = 64
    dropout: float = 0.3
    learning_rate: float = 0.01
    batch_size: int = 512
    epochs: int = 12
    patience: int = 2

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "dropout": trial.suggest_float("dropout", 0, 0.6),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True),
        }


class Network(nn.Module):
    def __init__(self, n_users: int, n_pois: int, width: int, dropout: float) -> None:
        super().__init__()
        # The extra rows stand for a user who is new, and for a POI outside the catalogue.
        self.users = nn.Embedding(n_users + 1, width)
        self.pois = nn.Embedding(n_pois + 1, width)
        self.hours = nn.Embedding(24, width)
        for table in (self.users, self.pois, self.hours):
            nn.init.normal_(table.weight, std=0.1)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, n_pois)

    def forward(self, user: Tensor, poi: Tensor, hour: Tensor) -> Tensor:
        state = self.users(user) + self.pois(poi) + self.hours(hour)  # (queries, width)
        return self.output(self.dropout(state))  # (queries, n_pois)


class NextStep(NextPoiModel):
    settings: NextStepSettings
    title = "NextStep"
    tasks = ("next",)

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return Network(train.n_users, train.n_pois, self.settings.width, self.settings.dropout)

    def score(self, queries: Queries) -> Tensor:
        # `last` is -1 for a user without check-ins, and would index the end of the log.
        hour = np.where(queries.last >= 0, queries.log.hour[queries.last], 0)
        return self.network(self.tensor(queries.known_user), self.tensor(queries.last_poi), self.tensor(hour))

    def loss(self, batch: np.ndarray) -> Tensor:
        logits = self.score(self.queries[batch])
        return F.cross_entropy(logits, self.tensor(self.targets[batch]))
