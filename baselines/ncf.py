"""Neural collaborative filtering, as NeuMF (He et al., WWW 2017).

    s(u, i) = w · [p_u ⊙ q_i ‖ MLP(p′_u ‖ q′_i)] + b

The ReLU tower halves in width three times. The loss is binary cross-entropy, with fresh uniform negatives for
each visited pair. `product_width=0` leaves the MLP alone, which is how the S²DCRec paper describes NCF.

Departures from the paper: the branches are not pretrained, and the epoch is chosen on validation data with
full ranking. The `default` preset is wider, and has dropout and weight decay.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries, Trial
from bench.kit.dropout import Dropout
from bench.kit.layers import lookup
from bench.kit.profiles import score_by_user
from bench.kit.sampling import TripleSampler, shuffled
from bench.kit.training import DecaySettings, DropRate, NeuralModel

_PAIRS_PER_BLOCK = 20_000


class NcfSettings(DecaySettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list ncf` shows those in use."""

    width: Annotated[int, Field(ge=4)] = 64
    """The width of the tower's embeddings, and of its first layer."""
    product_width: NonNegativeInt = 64
    negatives: PositiveInt = 4
    dropout: DropRate = 0.1
    weight_decay: NonNegativeFloat = 1
    learning_rate: PositiveFloat = 2e-3
    epochs: PositiveInt = 60
    validate_every: PositiveInt = 2

    paper: ClassVar = {
        "width": 32,
        "product_width": 8,
        "dropout": 0,
        "weight_decay": 0,
        "learning_rate": 1e-3,
        "batch_size": 256,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 64, 128]),
            "product_width": trial.suggest_categorical("product_width", [16, 64, 128]),
            "negatives": trial.suggest_int("negatives", 1, 8),
            "dropout": trial.suggest_float("dropout", 0, 0.5),
            "weight_decay": trial.suggest_float("weight_decay", 1e-3, 10, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 3e-4, 1e-2, log=True),
        }


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: NcfSettings) -> None:
        super().__init__()
        width = settings.width
        self.widths = [settings.product_width, width]
        self.users = nn.Parameter(torch.randn(train.n_users, sum(self.widths)) * 0.01)
        self.pois = nn.Parameter(torch.randn(train.n_pois, sum(self.widths)) * 0.01)
        self.dropout = Dropout(settings.dropout)
        self.first = nn.Linear(2 * width, width)
        self.tower = nn.Sequential(
            nn.ReLU(inplace=True),
            self.dropout,
            nn.Linear(width, width // 2),
            nn.ReLU(inplace=True),
            self.dropout,
            nn.Linear(width // 2, width // 4),
            nn.ReLU(inplace=True),
            nn.Linear(width // 4, 1),
        )
        self.product_weights = nn.Parameter(torch.empty(settings.product_width).uniform_(-0.2, 0.2))

    def forward(self, user: Tensor, poi: Tensor) -> Tensor:
        (user_factors, users), (poi_factors, pois) = (
            lookup(table, rows).split(self.widths, dim=1) for table, rows in ((self.users, user), (self.pois, poi))
        )
        tower = self.tower(self.first(self.dropout(torch.cat([users, pois], dim=1))))[:, 0]
        return (user_factors * poi_factors) @ self.product_weights + tower

    def halves(self) -> list[Tensor]:
        """The users' factors and their share of the first layer, then the POIs' factors and their share of it."""
        user_factors, users = self.users.split(self.widths, dim=1)
        poi_factors, pois = self.pois.split(self.widths, dim=1)
        for_users, for_pois = self.first.weight.chunk(2, dim=1)
        return [
            user_factors * self.product_weights,
            users @ for_users.T + self.first.bias,
            poi_factors,
            for_pois @ pois.T,
        ]

    def tower_for_all(self, users: Tensor, pois: Tensor) -> Tensor:
        """The (users, POIs) outputs, from (users, width) and (width, POIs) shares of the first layer.

        ReLU(x + c) = max(x, −c) + c, and c goes through the next layer once for all POIs.
        """
        states = torch.maximum(pois, -users[..., None])
        shared = users
        *hidden, last = (layer for layer in self.tower if isinstance(layer, nn.Linear))
        for layer in hidden:
            shared = layer(shared)
            states = torch.bmm(layer.weight.expand(len(users), -1, -1), states).clamp_(min=-shared[..., None])
        return torch.bmm(last.weight.expand(len(users), -1, -1), states)[:, 0] + last(shared)


class Ncf(NeuralModel):
    settings: NcfSettings
    network: _Network
    title = "NCF"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 20

    def note(self) -> str:
        return "not pretrained"

    def build(self, train: Checkins, context: Context) -> nn.Module:
        self._train = train
        self._sampler = TripleSampler(train.visited, context.device)
        return _Network(train, self.settings)

    def batches(self, epoch: int) -> Sequence[Tensor]:
        """Each batch is a (3, size) tensor of users, POIs and labels."""
        user, visited = self._sampler.visits
        count = self.settings.negatives
        pois = torch.cat([visited, *(self._sampler.negatives() for _ in range(count))])
        labels = F.pad(torch.ones_like(user), (0, count * len(user)))
        samples = shuffled(torch.stack([user.repeat(count + 1), pois, labels]))
        return samples.split(self.settings.batch_size, dim=1) if len(user) else []

    def loss(self, batch: Tensor) -> Tensor:
        logits = self.network(batch[0], batch[1])
        return F.binary_cross_entropy_with_logits(logits, batch[2].to(logits))

    def prepare_scoring(self) -> None:
        self._halves = self.network.halves()

    def score(self, queries: Queries) -> np.ndarray:
        log_share = np.log(self._train.visitors / self._train.n_users)
        return score_by_user(queries, self._train, self._score_users, log_share)

    def _score_users(self, users: np.ndarray) -> np.ndarray:
        user_factors, user_halves, poi_factors, poi_halves = self._halves
        blocks = user_halves[users].split(max(_PAIRS_PER_BLOCK // poi_halves.shape[1], 1))
        tower = torch.cat([self.network.tower_for_all(block, poi_halves) for block in blocks])
        return tower.addmm_(user_factors[users], poi_factors.T).cpu().numpy()
