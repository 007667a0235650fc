"""A spatio-temporal pyramid of time-aware Transformers, reconstructed from two sentences.

The S²DCRec paper describes "STP-Rec" only so, and we found no paper or code of that name. All that follows is
ours, so this is a reconstruction.

A visit is the sum of its POI, category, hour-of-week, 500 m square and 4 km square embeddings. Three streams
average the last 1, 4 and 16 visits. Each has one causal Transformer layer, whose attention has learned biases
for the time gap and the distance, in 16 logarithmic buckets each. The streams are mixed by a learned softmax.

    s(i) = (mixed state + e_u) · (i's POI, category and square embeddings)

The loss is a softmax over the next visit and uniform negatives, at every position.

For `topk` and `ctr`, the `default` preset learns to predict first visits only, since those tasks ask for no other.
"""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.dropout import Dropout
from bench.kit.geo import Grid
from bench.kit.layers import (
    Embedding,
    TransformerLayer,
    causal_mask,
    distances_km,
    lookup,
    rows_of,
    sampled_softmax_loss,
    to_tensor,
)
from bench.kit.sequences import NewPlaceSettings, SequenceBatch, SequenceModel
from bench.kit.training import DropRate
from bench.kit.windows import Windows

_SPANS = (1, 4, 16)
_SQUARES_KM = (0.5, 4)
_HEADS = 2
_BUCKETS = 16


class StpRecSettings(NewPlaceSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list stprec` shows those in use."""

    width: Annotated[int, Field(gt=0, multiple_of=_HEADS)] = 64
    window: PositiveInt = 30
    negatives: PositiveInt = 256
    dropout: DropRate = 0.5
    weight_decay: NonNegativeFloat = 1
    learning_rate: PositiveFloat = 3e-3
    epochs: PositiveInt = 20
    patience: PositiveInt = 4

    paper: ClassVar = {
        **NewPlaceSettings.plain,
        "width": 64,
        "window": 100,
        "dropout": 0.2,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "window": trial.suggest_int("window", 16, 100, log=True),
            "negatives": trial.suggest_int("negatives", 4, 512, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.7),
            "weight_decay": trial.suggest_float("weight_decay", 1e-2, 3, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 5e-4, 1e-2, log=True),
        }


def _bucket(values: Tensor, smallest: float, largest: float) -> Tensor:
    """Each value's bucket, on a logarithmic scale from `smallest` to `largest`."""
    position = (values / smallest).clamp(min=1).log() * (_BUCKETS / math.log(largest / smallest))
    return position.clamp(max=_BUCKETS - 1).long()


class _Network(nn.Module):
    described: Tensor

    def __init__(self, train: Checkins, settings: StpRecSettings) -> None:
        super().__init__()
        width = settings.width
        catalogue = train.catalogue
        self.grids = [Grid(catalogue.lat, catalogue.lon, side_km) for side_km in _SQUARES_KM]
        described = [catalogue.category, *(grid.cell(catalogue.lat, catalogue.lon) for grid in self.grids)]
        self.register_buffer("described", torch.tensor(np.stack(described)), persistent=False)
        self.sides = nn.ModuleList(Embedding(size, width, 0.02) for size in (train.n_categories, *map(len, self.grids)))
        self.users = Embedding(train.n_users, width)
        self.pois = Embedding(train.n_pois, width, 0.02)
        self.hours = Embedding(168, width, 0.02)
        self.streams = nn.ModuleList(TransformerLayer(width, _HEADS, width, settings.dropout) for _ in _SPANS)
        self.gap_bias, self.distance_bias = (
            nn.Parameter(torch.zeros(len(_SPANS) * _HEADS, _BUCKETS)) for _ in range(2)
        )
        self.mixture = nn.Parameter(torch.zeros(len(_SPANS)))
        self.dropout = Dropout(settings.dropout)

    def poi_vectors(self) -> Tensor:
        return sum((table(rows) for table, rows in zip(self.sides, self.described, strict=True)), self.pois.weight)

    def forward(self, batch: SequenceBatch) -> Tensor:
        windows = batch.windows
        sides = [windows.category, *(to_tensor(grid.cell(*windows.coordinates), windows.device) for grid in self.grids)]
        visits = lookup(self.pois.weight, windows.poi) + self.hours(windows.hour_of_week)
        visits = self.dropout(sum((table(rows) for table, rows in zip(self.sides, sides, strict=True)), visits))
        mixed = self.users(batch.pick(windows.user))
        earlier = visits.new_ones(visits.shape[1], visits.shape[1]).tril()
        biases = (self._biases(windows) + causal_mask(visits)).chunk(len(_SPANS), dim=1)
        for span, stream, bias, share in zip(_SPANS, self.streams, biases, self.mixture.softmax(dim=0), strict=True):
            recent = earlier.triu(1 - span)
            mixed = mixed + share * stream((recent / recent.sum(dim=1, keepdim=True)) @ visits, bias, batch.positions)
        return mixed

    def _biases(self, windows: Windows) -> Tensor:
        """The (windows, streams · heads, positions, positions) attention biases for time gaps and distances."""
        gaps = _bucket((windows.days[:, :, None] - windows.days[:, None]).abs(), 1 / 1440, 365)
        distances = _bucket(distances_km(windows.point, windows.point), 0.01, 100)
        table = (self.gap_bias[:, :, None] + self.distance_bias[:, None]).flatten(1)
        cells = gaps * _BUCKETS + distances
        return table.gather(1, cells.flatten().expand(len(table), -1)).unflatten(1, cells.shape).transpose(0, 1)


class StpRec(SequenceModel):
    settings: StpRecSettings
    network: _Network
    title = "STP-Rec"
    tasks = ("topk", "ctr")
    version = 2
    cost = 75

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings)

    def window_loss(self, batch: SequenceBatch, samples: np.ndarray) -> Tensor:
        states = self.network(batch)
        pois = self.network.poi_vectors()
        targets = self.tensor(self.targets[samples])
        negatives = torch.randint(len(pois), (self.settings.negatives,), device=self.device)
        positive = (states * rows_of(pois, targets)).sum(dim=1)
        return sampled_softmax_loss(positive, states @ rows_of(pois, negatives).T, targets, negatives)

    def prepare_scoring(self) -> None:
        self._pois = self.network.poi_vectors()

    def window_scores(self, batch: SequenceBatch) -> Tensor:
        return self.network(batch) @ self._pois.T

    def note(self) -> str:
        return "reconstruction from a short description"
