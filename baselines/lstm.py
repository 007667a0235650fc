"""An LSTM over the current trajectory (Hochreiter and Schmidhuber, Neural Computation 1997).

    s = W h_n + b,  with cross-entropy at every position

The next-POI papers give no configuration. The `paper` preset reads POIs alone, which fits their low figures.

Departures: the `default` preset joins a user embedding to the input and to h_n. On data full of revisits
that is the fair sequential baseline. That preset also trains on a sampled softmax.
"""

from typing import Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.dropout import Dropout
from bench.kit.layers import Embedding
from bench.kit.model import join_notes
from bench.kit.sequences import SequenceBatch, SoftmaxSequenceModel, SoftmaxSequenceSettings


class LstmSettings(SoftmaxSequenceSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list lstm` shows those in use."""

    width: PositiveInt = 128
    user: bool = True
    """Whether a user embedding is joined to the input and to h_n."""

    paper: ClassVar = {
        **SoftmaxSequenceSettings.plain,
        "width": 128,
        "user": False,
        "dropout": 0.3,
        "batch_size": 420,
        "epochs": 50,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return super().suggest(trial) | {"width": trial.suggest_categorical("width", [64, 128, 256])}


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: LstmSettings) -> None:
        super().__init__()
        width = settings.width
        user_width = width if settings.user else 0
        self.pois = Embedding(train.n_pois, width)
        self.users = Embedding(train.n_users, user_width)
        self.lstm = nn.LSTM(width + user_width, width, batch_first=True)
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(width + user_width, train.n_pois)

    def forward(self, batch: SequenceBatch) -> Tensor:
        user = self.users(batch.windows.user)
        states, _ = self.lstm(self.dropout(torch.cat([self.pois(batch.windows.poi), user], dim=2)))
        return self.dropout(batch.pick(torch.cat([states, user], dim=2)))


class Lstm(SoftmaxSequenceModel):
    settings: LstmSettings
    title = "LSTM"
    tasks = ("next",)
    version = 2
    cost = 85
    within_trajectory = True

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings)

    def note(self) -> str:
        return join_notes({"with a user embedding": self.settings.user, "sampled softmax": self.settings.sampled_pois})
