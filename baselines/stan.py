"""A spatio-temporal attention network over the user's latest check-ins (Luo, Liu and Liu, WWW 2021).

x_j = e_user + e_poi + e_hour of week. The interpolated interval embeddings sum to an affine function g of a
distance and a time gap. With t* the time of the target,

    S_i = Σ_j softmax_j(W_Q x_i · W_K x_j + g(km(i, j), |t_i − t_j|)) W_V x_j
    s(p) = Σ_j w_j · (e_p · S_j) · g(km(p, j), t* − t_j)

This is the form of the authors' code, with a softmax loss over the target and uniform negatives.

Departures from that code: t* is the last check-in's time unless `--target-time` is given. Padding is masked
before the softmax. The largest distance and gap come from training rows. All users are trained and tested,
in mini-batches that share their negatives. Slots count back from the latest check-in. In the `default` preset
the window is shorter, embeddings and g start small, and there are more negatives, dropout and weight decay.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries, Trial
from bench.kit.checkins import DAY_SECONDS
from bench.kit.dropout import Dropout
from bench.kit.layers import Embedding, distances_km, rows_of, sampled_softmax_loss
from bench.kit.next_poi import NextPoiModel, NextPoiSettings, or_popularity
from bench.kit.training import DropRate, Schedule
from bench.kit.windows import Windows

_VALUES_PER_BLOCK = 1 << 20
_SCALE_SAMPLE = 2048


class StanSettings(NextPoiSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list stan` shows those in use."""

    width: PositiveInt = 64
    window: PositiveInt = 20
    negatives: PositiveInt = 256
    embedding_std: PositiveFloat = 0.1
    dropout: DropRate = 0.2
    weight_decay: NonNegativeFloat = 0.05
    learning_rate: PositiveFloat = 5e-3
    schedule: Schedule = "linear"
    batch_size: PositiveInt = 512
    epochs: PositiveInt = 8
    validate_every: PositiveInt = 2

    paper: ClassVar = {
        "width": 50,
        "window": 100,
        "negatives": 10,
        "embedding_std": 1,
        "dropout": 0,
        "weight_decay": 0,
        "learning_rate": 3e-3,
        "schedule": "constant",
        "batch_size": 64,
        "epochs": 50,
        "validate_every": 1,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [50, 64, 96]),
            "window": trial.suggest_int("window", 10, 100, log=True),
            "negatives": trial.suggest_int("negatives", 10, 500, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.4),
            "weight_decay": trial.suggest_float("weight_decay", 1e-3, 1, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True),
        }


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: StanSettings, max_km: float, max_days: float) -> None:
        super().__init__()
        width = settings.width
        std = settings.embedding_std
        self.max_km = max_km
        self.max_days = max_days
        self.users = Embedding(train.n_users, width, std)
        self.pois = Embedding(train.n_pois, width, std)
        self.hours = Embedding(168, width, std)
        self.intervals = nn.Parameter(torch.randn(4, width) * std**2 + (1 - min(std, 1)) / (2 * width))
        """The vectors of the smallest and largest distance, then of the smallest and largest gap."""
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.slots = nn.Parameter(torch.full((settings.window,), 1 / settings.window**0.5))
        self.dropout = Dropout(settings.dropout)

    def forward(self, windows: Windows, ahead_days: Tensor) -> tuple[Tensor, Tensor]:
        """s(p) = e_p · first + Σ_j km(p, j) (e_p · second_j), for the two tensors returned."""
        near, far, soon, late = self.intervals.sum(dim=1)
        per_km = (far - near) / self.max_km
        per_day = (late - soon) / self.max_days
        days = windows.days
        inputs = self.users(windows.user[:, :1]) + self.pois(windows.poi) + self.hours(windows.hour_of_week)
        query, key, value = self.query_key_value(self.dropout(inputs)).chunk(3, dim=2)
        # g's constant cancels in the softmax.
        bias = per_km * distances_km(windows.point, windows.point) + per_day * (days[:, :, None] - days[:, None]).abs()
        logits = torch.baddbmm(bias - 1e9 * ~windows.present[:, None], query, key.transpose(1, 2))
        slot = (windows.present.sum(dim=1, keepdim=True) - windows.present.cumsum(dim=1)).clamp(max=len(self.slots) - 1)
        states = (logits.softmax(dim=2) @ value) * (rows_of(self.slots, slot) * windows.present)[..., None]
        untimed = near + soon + per_day * (days + ahead_days[:, None])
        return self.dropout((untimed[..., None] * states).sum(dim=1)), per_km * states


class Stan(NextPoiModel):
    settings: StanSettings
    network: _Network
    title = "STAN"
    tasks = ("next",)
    version = 2
    cost = 150
    needs_coordinates = True

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        self._points = self.tensor(train.catalogue.points)
        windows = self._windows(self.queries[:: len(self.targets) // _SCALE_SAMPLE + 1])
        max_km = distances_km(windows.point, windows.point).max()
        max_days = windows.days.max()
        return _Network(train, self.settings, max(max_km.item(), 1), max(max_days.item(), 1))

    def loss(self, batch: np.ndarray) -> Tensor:
        windows, whole, by_visit = self._encode(self.queries[batch])
        targets = self.tensor(self.targets[batch])
        table = self.network.pois.weight
        negatives = torch.randint(len(table), (self.settings.negatives,), device=self.device)
        wanted = whole + (distances_km(self._points[targets, None], windows.point) @ by_visit)[:, 0]
        others = _match(
            whole, by_visit, rows_of(table, negatives), distances_km(windows.point, self._points[negatives])
        )
        return sampled_softmax_loss((wanted * rows_of(table, targets)).sum(dim=1), others, targets, negatives)

    def score(self, queries: Queries) -> Tensor:
        windows, whole, by_visit = self._encode(queries)
        # Queries of one user share most of their visits, so each visit's distances are taken once.
        _, first, inverse = np.unique(windows.rows, return_index=True, return_inverse=True)
        points = windows.point.flatten(0, 1)[first]
        table = self.network.pois.weight
        blocks = []
        visit = self.tensor(inverse.reshape(windows.rows.shape))
        size = max(_VALUES_PER_BLOCK // windows.rows.size, 1)
        for vectors, places in zip(table.split(size), self._points.split(size), strict=True):
            blocks.append(_match(whole, by_visit, vectors, rows_of(distances_km(points, places), visit)))
        return or_popularity(torch.cat(blocks, dim=1), queries.last < 0, self.queries.log)

    def note(self) -> str:
        return "the form of the authors' code; without --target-time, the last check-in's time stands in"

    def _windows(self, queries: Queries) -> Windows:
        lengths = np.minimum(queries.depth(), self.settings.window)
        return Windows(queries.log, queries.last, lengths, queries.known_user, self.device)

    def _encode(self, queries: Queries) -> tuple[Windows, Tensor, Tensor]:
        windows = self._windows(queries)
        now = queries.log.time[queries.last]
        ahead = np.zeros_like(now) if queries.target_time is None else queries.target_time - now
        whole, by_visit = self.network(windows, self.tensor(ahead / DAY_SECONDS))
        return windows, whole, by_visit


def _match(whole: Tensor, by_visit: Tensor, candidates: Tensor, km: Tensor) -> Tensor:
    """The (queries, candidates) scores, from the network's two outputs and (queries, visits, candidates) distances."""
    return whole @ candidates.T + ((by_visit @ candidates.T) * km).sum(dim=1)
