"""Linear propagation on the user–POI graph (He et al., SIGIR 2020).

    E⁽ˡ⁺¹⁾ = D^(−1/2) A D^(−1/2) E⁽ˡ⁾        Z = mean of E⁽⁰⁾ … E⁽ᴸ⁾        s(u, i) = z_u · z_i

The loss is BPR, plus an L2 term on the batch's rows of E⁽⁰⁾. With no layers it is `bprmf`.

Departures from the paper: none.
"""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.bpr import batch_l2, bpr_loss
from bench.kit.layers import xavier_table
from bench.kit.pairwise import PairwiseModel
from bench.kit.propagation import LightPropagation
from bench.kit.training import TrainingSettings


class LightGcnSettings(TrainingSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list lightgcn` shows those in use."""

    width: PositiveInt = 64
    layers: NonNegativeInt = 3
    l2: NonNegativeFloat = 3e-3
    learning_rate: PositiveFloat = 5e-3
    epochs: PositiveInt = 500
    validate_every: PositiveInt = 5
    patience: PositiveInt = 10

    paper: ClassVar = {
        "width": 64,
        "layers": 3,
        "l2": 1e-4,
        "learning_rate": 1e-3,
        "batch_size": 2048,
        "epochs": 1000,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 64, 128, 256]),
            "layers": trial.suggest_int("layers", 1, 4),
            "l2": trial.suggest_float("l2", 1e-6, 1e-2, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True),
        }


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: LightGcnSettings) -> None:
        super().__init__()
        self.table = xavier_table(train.n_users, train.n_pois, width=settings.width)
        self.propagate = LightPropagation(train.visited, settings.layers)

    def forward(self) -> Tensor:
        return self.propagate(self.table) / (self.propagate.layers + 1)


class LightGcn(PairwiseModel):
    settings: LightGcnSettings
    network: _Network
    title = "LightGCN"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 20

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings)

    def loss(self, batch: Tensor) -> Tensor:
        table = self.network.table
        settings = self.settings
        sums = self.network.propagate(table, batch)
        return bpr_loss(sums, batch, scale=(settings.layers + 1) ** -2) + settings.l2 * batch_l2(table, batch)
