"""Matrix factorisation with the pairwise BPR loss (Rendle et al., UAI 2009).

    s(u, i) = p_u · q_i
    L = mean softplus(s(u, j) − s(u, i)) + l2 / 2 · mean(‖p_u‖² + ‖q_i‖² + ‖q_j‖²)

An epoch takes each visited pair (u, i) once, with a fresh uniform j that u has not visited.

Departures from the paper: Adam on mini-batches instead of SGD on single triples. The paper has no settings
for this data, so the `paper` preset is the one common to the baselines of the S²DCRec paper.
"""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.optim import Optimizer

from bench.kit import Checkins, Context, Trial
from bench.kit.bpr import bpr_loss
from bench.kit.bpr_adam import BprAdam
from bench.kit.layers import xavier_table
from bench.kit.pairwise import PairwiseModel
from bench.kit.simd import has_kernels
from bench.kit.training import TrainingSettings


class BprmfSettings(TrainingSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list bprmf` shows those in use."""

    width: PositiveInt = 128
    l2: NonNegativeFloat = 0.03
    learning_rate: PositiveFloat = 3e-3
    epochs: PositiveInt = 500
    validate_every: PositiveInt = 5
    patience: PositiveInt = 30

    paper: ClassVar = {"width": 64, "l2": 1e-4, "learning_rate": 1e-3}

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 64, 128, 256]),
            "l2": trial.suggest_float("l2", 1e-6, 1e-1, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 3e-4, 3e-2, log=True),
        }


class _Factors(nn.Module):
    def __init__(self, train: Checkins, width: int) -> None:
        super().__init__()
        self.table = xavier_table(train.n_users, train.n_pois, width=width)

    def forward(self) -> Tensor:
        return self.table


class Bprmf(PairwiseModel):
    settings: BprmfSettings
    network: _Factors
    title = "BPR-MF"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 15

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Factors(train, self.settings.width)

    def loss(self, batch: Tensor) -> Tensor:
        return bpr_loss(self.network.table, batch, self.settings.l2)

    def make_optimizer(self) -> Optimizer:
        table = self.network.table
        settings = self.settings
        return BprAdam(table, settings.learning_rate, settings.l2) if has_kernels(table) else super().make_optimizer()

    def step(self, batch: Tensor) -> Tensor:
        return self.optimizer.step_on(batch) if isinstance(self.optimizer, BprAdam) else super().step(batch)

    def train_epoch(self, epoch: int, context: Context) -> float:
        loss = super().train_epoch(epoch, context)
        if isinstance(self.optimizer, BprAdam):
            self.optimizer.settle()
        return loss
