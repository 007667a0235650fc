"""Gated temporal convolutions around a graph convolution, adapted from traffic forecasting.

The S²DCRec paper cites "STGCN" without a reference list, and its description fits Yu, Yin and Zhu (IJCAI 2018).
Only the temporal–graph–temporal block is theirs; its use for POIs is ours, so this is an adaptation.

A visit is its POI's embedding plus its hour of the week's. Â joins each POI to its ten nearest, with Gaussian
weights and self-loops, normalised symmetrically. With [P ‖ Q] a causal convolution of width 3, a block is

    x ← (P + x) ⊙ σ(Q);   x_t ← ReLU((x_t + (ÂE)[POI_t]) W);   x ← (P + x) ⊙ σ(Q);   LayerNorm

s(i) = (c · latest state + e_u) · (E + ÂE)_i, with c learned, trained with BPR on the next visit.

For `topk` and `ctr`, the `default` preset learns to predict first visits only, since those tasks ask for no other.
"""

from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor, nn

from bench.kit import Catalogue, Checkins, Context, Trial
from bench.kit.bpr import bpr_loss_of_states
from bench.kit.dropout import Dropout
from bench.kit.geo import distance_km
from bench.kit.graphs import SparseMatrix, normalise_symmetrically
from bench.kit.layers import Embedding, lookup
from bench.kit.sequences import NewPlaceSettings, SequenceBatch, SequenceModel
from bench.kit.training import DropRate

_KERNEL = 3


class StgcnSettings(NewPlaceSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list stgcn` shows those in use."""

    width: PositiveInt = 64
    layers: PositiveInt = 2
    neighbours: PositiveInt = 10
    dropout: DropRate = 0.2
    weight_decay: NonNegativeFloat = 0.3
    learning_rate: PositiveFloat = 5e-3
    epochs: PositiveInt = 30

    paper: ClassVar = {
        **NewPlaceSettings.plain,
        "width": 64,
        "dropout": 0.2,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "layers": trial.suggest_int("layers", 1, 3),
            "neighbours": trial.suggest_int("neighbours", 3, 50, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.7),
            "weight_decay": trial.suggest_float("weight_decay", 1e-2, 3, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 5e-4, 2e-2, log=True),
        }


def distance_graph(catalogue: Catalogue, neighbours: int) -> sparse.csr_array:
    """The (POIs, POIs) normalised graph Â of nearest POIs. The Gaussian's width is the median length of an edge."""
    nearest = catalogue.nearest(neighbours + 1)
    one, place = np.nonzero((nearest >= 0) & (nearest != np.arange(len(catalogue))[:, None]))
    other = nearest[one, place]
    km = distance_km(catalogue.lat[one], catalogue.lon[one], catalogue.lat[other], catalogue.lon[other])
    weights = np.exp(-((km / max(np.median(km), 1e-3)) ** 2))
    edges = sparse.csr_array((weights, (one, other)), (len(catalogue),) * 2)
    return normalise_symmetrically(edges.maximum(edges.T) + sparse.csr_array(sparse.identity(len(catalogue))))


class _Gate(nn.Module):
    """The gated temporal convolution (P + x) ⊙ σ(Q)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Linear(_KERNEL * width, 2 * width)

    def forward(self, states: Tensor) -> Tensor:
        padded = F.pad(states, (0, 0, _KERNEL - 1, 0))  # On the left only, or a step would see its target.
        taps = torch.cat([padded[:, shift : shift + states.shape[1]] for shift in range(_KERNEL)], dim=2)
        values, gates = self.convolution(taps).chunk(2, dim=2)
        return (values + states) * gates.sigmoid()


class _Block(nn.Module):
    """A gated temporal convolution, a graph convolution, and another gated temporal convolution."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.before = _Gate(width)
        self.after = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), _Gate(width), nn.LayerNorm(width), Dropout(dropout)
        )

    def forward(self, states: Tensor, surroundings: Tensor) -> Tensor:
        return self.after(self.before(states) + surroundings)


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: StgcnSettings) -> None:
        super().__init__()
        width = settings.width
        self.users = Embedding(train.n_users, width)
        self.hours = Embedding(168, width, 0.01)
        self.pois = Embedding(train.n_pois, width, 0.01)
        self.graph = SparseMatrix(distance_graph(train.catalogue, settings.neighbours))
        self.blocks = nn.ModuleList(_Block(width, settings.dropout) for _ in range(settings.layers))
        self.state_scale = nn.Parameter(torch.tensor(1 / width))
        """Without it, the normalised state would drown the user's vector."""

    def forward(self, batch: SequenceBatch) -> tuple[Tensor, Tensor]:
        """The (queries, width) vectors of the queries, and the (n_pois, width) vectors of the POIs."""
        windows = batch.windows
        smoothed = self.graph(self.pois.weight)
        states = self.pois(windows.poi) + self.hours(windows.hour_of_week)
        surroundings = lookup(smoothed, windows.poi)
        for block in self.blocks:
            states = block(states, surroundings)
        return self.state_scale * batch.pick(states) + self.users(batch.pick(windows.user)), self.pois.weight + smoothed


class Stgcn(SequenceModel):
    settings: StgcnSettings
    title = "STGCN"
    tasks = ("topk", "ctr")
    version = 1
    cost = 75
    needs_coordinates = True

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings)

    def window_loss(self, batch: SequenceBatch, samples: np.ndarray) -> Tensor:
        states, pois = self.network(batch)
        targets = self.tensor(self.targets[samples])
        return bpr_loss_of_states(states, pois, targets, self.other_pois(targets))

    def window_scores(self, batch: SequenceBatch) -> Tensor:
        states, pois = self.network(batch)
        return states @ pois.T

    def note(self) -> str:
        return "POI adaptation of a traffic model"
