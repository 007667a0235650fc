"""An RNN whose past states are weighted by time and distance (Yang et al., IJCAI 2020).

With ΔT in days and ΔD in degrees between check-ins j and n,

    w_j = ½(1 + cos 2πΔT) · exp(−λ_t ΔT) · exp(−λ_s ΔD) + 10⁻¹⁰        s = Linear([Σ w_j h_j / Σ w_j ; e_u])

Departures from the paper: the RNN starts from zero in each window of 20, where the original carries its state
over. No user is dropped, and the rate has no steps. The `default` preset is far wider than the paper's 10,
which was chosen for other data, and has dropout, weight decay, label smoothing and a sampled softmax.
"""

import math
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.dropout import Dropout
from bench.kit.layers import Embedding
from bench.kit.model import join_notes
from bench.kit.sequences import SequenceBatch, SoftmaxSequenceModel, SoftmaxSequenceSettings


class FlashbackSettings(SoftmaxSequenceSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list flashback` shows those in use."""

    width: PositiveInt = 128
    window: PositiveInt = 20
    cell: Literal["rnn", "gru", "lstm"] = "rnn"
    time_decay: NonNegativeFloat = 0.1
    """The rate λ_t, for each day."""
    distance_decay: NonNegativeFloat = 100
    """The rate λ_s, for each degree."""
    validate_every: PositiveInt = 3

    paper: ClassVar = {
        **SoftmaxSequenceSettings.plain,
        "width": 10,
        "cell": "rnn",
        "time_decay": 0.1,
        "distance_decay": 100,
        "learning_rate": 1e-2,
        "batch_size": 20_480,
        "epochs": 100,
        "patience": 20,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return super().suggest(trial) | {
            "width": trial.suggest_categorical("width", [32, 64, 128]),
            "cell": trial.suggest_categorical("cell", ["rnn", "gru", "lstm"]),
            "time_decay": trial.suggest_float("time_decay", 0.01, 10, log=True),
            "distance_decay": trial.suggest_float("distance_decay", 10, 10_000, log=True),
        }


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: FlashbackSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.pois = Embedding(train.n_pois, width)
        self.users = Embedding(train.n_users, width)
        self.rnn = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}[settings.cell](width, width, batch_first=True)
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(2 * width, train.n_pois)

    def forward(self, batch: SequenceBatch) -> Tensor:
        windows = batch.windows
        states, _ = self.rnn(self.dropout(self.pois(windows.poi)))
        columns = (windows.days, windows.column(windows.log.lat), windows.column(windows.log.lon))
        days, north, east = ((column[:, :, None] - column[:, None]).abs() for column in columns)
        decay = self.settings.time_decay * days + self.settings.distance_decay * north.hypot(east).nan_to_num()
        weights = ((1 + torch.cos(2 * math.pi * days)) / 2 * torch.exp(-decay) + 1e-10).tril()
        recalled = (weights / weights.sum(dim=2, keepdim=True)) @ states
        return self.dropout(batch.pick(torch.cat([recalled, self.users(windows.user)], dim=2)))


class Flashback(SoftmaxSequenceModel):
    settings: FlashbackSettings
    title = "Flashback"
    tasks = ("next",)
    version = 2
    cost = 50

    def note(self) -> str:
        return join_notes({"no state is carried between windows": True, "sampled softmax": self.settings.sampled_pois})

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings)
