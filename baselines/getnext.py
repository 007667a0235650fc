"""A Transformer over trajectories, with a graph of everyone's steps (Yang, Liu and Zhao, SIGIR 2022).

A counts steps within training trajectories, Â = (D + I)⁻¹(A + I), and X = [count; category; lat; lon].

    E = three graph convolutions of X over Â
    Φ_ij = LReLU(a₁ · WᵀX_i + a₂ · WᵀX_j)(1 + Â_ij)
    x = [LReLU(Linear([e_u; E_p])); LReLU(Linear([Time2Vec(τ); e_category]))],  h = causal Transformer(x)
    s = Linear(h_n) + Φ[p_n],      loss = CE of the POI + 10 · MSE of the time of day + CE of the category

Departures from the authors' code: attention runs along the trajectory, where theirs runs across the batch,
and graph rows match POI ids, where theirs are permuted. Counts are logarithms, and they and the coordinates
are standardised; `raw_features` undoes that. The rate has no plateau rule, and a trajectory is read in
windows. The `default` preset has one smaller Transformer layer and a wider graph, and trains with AdamW,
a rate that rises and falls, and label smoothing.
"""

from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse
from sklearn.preprocessing import scale
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.checkins import DAY_SECONDS
from bench.kit.dropout import Dropout
from bench.kit.graphs import SparseMatrix, incidence, normalise_rows
from bench.kit.layers import Embedding, TransformerLayer, causal_mask, lookup, sinusoids, to_tensor
from bench.kit.precision import product_dtype
from bench.kit.sequences import SequenceBatch, SequenceModel, SoftmaxSequenceSettings
from bench.kit.softmax import softmax_loss
from bench.kit.training import DropRate, Share

_SLOPE, _TIME_LOSS_WEIGHT = 0.2, 10


class GetNextSettings(SoftmaxSequenceSettings):
    width: PositiveInt = 128
    """Of users and POIs."""
    side_width: Annotated[int, Field(ge=2)] = 16
    """Of times and categories."""
    graph_width: PositiveInt = 64
    """Of the first graph convolution. The second is twice as wide."""
    layers: PositiveInt = 1
    inner_width: PositiveInt = 256
    raw_features: bool = False
    dropout: DropRate = 0.1
    learning_rate: PositiveFloat = 2e-3
    warmup: Share = 0.15
    batch_size: PositiveInt = 512
    epochs: PositiveInt = 8
    embedding_std: PositiveFloat = 0.3

    paper: ClassVar = {
        **SoftmaxSequenceSettings.plain,
        "width": 128,
        "side_width": 32,
        "graph_width": 32,
        "layers": 2,
        "inner_width": 1024,
        "window": 500,
        "dropout": 0.3,
        "embedding_std": 1,
        "warmup": 0,
        "weight_decay": 5e-4,
        "batch_size": 105,
        "epochs": 200,
        "patience": 20,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return super().suggest(trial) | {
            "width": trial.suggest_categorical("width", [64, 96, 128]),
            "layers": trial.suggest_int("layers", 1, 2),
        }


def flow_map(train: Checkins) -> sparse.csr_array:
    """Â."""
    before, after = train.transitions()
    inside = ~train.opens_trajectory[after]
    steps = (train.poi[before[inside]], train.poi[after[inside]])
    counts = sparse.csr_array((np.ones(inside.sum()), steps), (train.n_pois, train.n_pois))
    return normalise_rows(counts + sparse.csr_array(sparse.identity(train.n_pois)))


def _node_features(train: Checkins, raw: bool) -> sparse.csr_array:
    catalogue = train.catalogue
    numbers = np.column_stack([train.popularity if raw else np.log1p(train.popularity), catalogue.lat, catalogue.lon])
    numbers = numbers[:, ~np.isnan(numbers).all(axis=0)]
    tags = incidence(catalogue.category_tags.take(catalogue.category), catalogue.n_tags)
    return sparse.csr_array(sparse.hstack([sparse.csr_array(np.nan_to_num(numbers if raw else scale(numbers))), tags]))


class _Graph(nn.Module):
    """The POI embeddings E, and the transition attention Φ."""

    def __init__(self, train: Checkins, settings: GetNextSettings) -> None:
        super().__init__()
        flow, features = flow_map(train), _node_features(train, settings.raw_features)
        self.flow, self.features = SparseMatrix(flow), SparseMatrix(features)
        # The spare, empty row is for a POI outside the catalogue.
        self.flow_rows = sparse.csr_array(sparse.vstack([flow, sparse.csr_array((1, train.n_pois))]))
        widths = [features.shape[1], settings.graph_width, 2 * settings.graph_width, settings.width]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise(widths):
            self.weights.append(torch.empty(before, after).uniform_(-(after**-0.5), after**-0.5))
            self.biases.append(torch.empty(after).uniform_(-(after**-0.5), after**-0.5))
        self.dropout = Dropout(settings.dropout)
        self.attention = nn.Parameter(nn.init.xavier_uniform_(torch.empty(features.shape[1], 128), 1.414))
        self.ends = nn.Parameter(nn.init.xavier_uniform_(torch.empty(256, 1), 1.414))

    def forward(self) -> tuple[Tensor, Tensor]:
        """The input of the last weights, for `embed`; and (POIs, 2) terms of Φ: as source, and as destination."""
        (first, second, _), biases = self.weights, self.biases
        state = F.leaky_relu(self.flow(self.features(first)) + biases[0], _SLOPE)
        state = F.leaky_relu(torch.addmm(biases[1], self.flow(state), second), _SLOPE)
        return self.flow(self.dropout(state)), self.features(self.attention @ self.ends.view(2, -1).T)

    def embed(self, hidden: Tensor, pois: Tensor) -> Tensor:
        """These rows of E, which are all that a batch needs; zero for a POI outside the catalogue."""
        return lookup(hidden, pois) @ self.weights[2] + self.biases[2] * (pois < len(hidden))[..., None]

    def transition_rows(self, terms: Tensor, sources: np.ndarray) -> Tensor:
        """Φ[sources]. Â is sparse, so its factor is applied to its own entries alone."""
        edges = self.flow_rows[sources].tocoo()
        row, column, source = (to_tensor(each, terms.device).long() for each in (edges.row, edges.col, sources))
        leaving, arriving, dtype = lookup(terms, source)[:, 0], terms[:, 1].contiguous(), product_dtype(terms.dtype)
        # Laid out as the loss's logits are.
        columns = F.leaky_relu(arriving[:, None].to(dtype) + leaving.to(dtype), _SLOPE)
        on_edges = F.leaky_relu(leaving.index_select(0, row) + arriving.index_select(0, column), _SLOPE)
        extra = (on_edges * to_tensor(edges.data, terms.device)).to(dtype)
        return columns.index_put_((column, row), extra, accumulate=True).T


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: GetNextSettings) -> None:
        super().__init__()
        main, side = settings.width, settings.side_width
        width = 2 * (main + side)
        self.graph = _Graph(train, settings)
        self.users = Embedding(train.n_users, main, settings.embedding_std)
        self.categories = Embedding(train.n_categories, side, settings.embedding_std)
        self.rates, self.phases = nn.Parameter(torch.randn(side)), nn.Parameter(torch.randn(side))
        self.who_and_where = nn.Sequential(nn.Linear(2 * main, 2 * main), nn.LeakyReLU(_SLOPE))
        self.when_and_what = nn.Sequential(nn.Linear(2 * side, 2 * side), nn.LeakyReLU(_SLOPE))
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(
            TransformerLayer(width, 2, settings.inner_width, settings.dropout) for _ in range(settings.layers)
        )
        self.output = nn.Linear(width, train.n_pois)
        nn.init.uniform_(self.output.weight, -0.1, 0.1)
        nn.init.zeros_(self.output.bias)
        self.next_time, self.next_category = nn.Linear(width, 1), nn.Linear(width, train.n_categories + 1)

    def forward(self, batch: SequenceBatch, hidden: Tensor) -> Tensor:
        windows = batch.windows
        angles = _time_of_day(windows.column(windows.log.local_time))[..., None] * self.rates + self.phases
        time = torch.cat([angles[..., :-1].sin(), angles[..., -1:]], dim=2)
        who = self.who_and_where(torch.cat([self.users(windows.user), self.graph.embed(hidden, windows.poi)], dim=2))
        when = self.when_and_what(torch.cat([time, self.categories(windows.category)], dim=2))
        states = torch.cat([who, when], dim=2)
        states = self.dropout(states * states.shape[2] ** 0.5 + sinusoids(states))
        for layer in self.layers:
            states = layer(states, causal_mask(states))
        return batch.pick(states)


def _time_of_day(local_time: Tensor) -> Tensor:
    return local_time % DAY_SECONDS // 1800 / 48


class GetNext(SequenceModel):
    settings: GetNextSettings
    network: _Network
    title = "GETNext"
    tasks = ("next",)
    version = 1
    cost = 110
    within_trajectory = True

    def note(self) -> str:
        return "attends along the trajectory, unlike the authors' code"

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        self._target_rows = train.timelines.values[train.timeline_position[self.queries.last] + 1]
        return _Network(train, self.settings)

    def window_loss(self, batch: SequenceBatch, samples: np.ndarray) -> Tensor:
        network, log, rows = self.network, self.queries.log, self._target_rows[samples]
        hidden, terms = network.graph()
        states = network(batch, hidden)
        shifts = network.graph.transition_rows(terms, log.poi[self.queries.last[samples]])
        output, targets = network.output, self.tensor(self.targets[samples])
        return (
            softmax_loss(states, output.weight, targets, output.bias, self.settings.label_smoothing, shifts)
            + _TIME_LOSS_WEIGHT
            * F.mse_loss(network.next_time(states)[:, 0], _time_of_day(self.tensor(log.local_time[rows])))
            + F.cross_entropy(network.next_category(states), self.tensor(log.category[rows]))
        )

    def prepare_scoring(self) -> None:
        self._hidden, self._terms = self.network.graph()

    def window_scores(self, batch: SequenceBatch) -> Tensor:
        bias = self.network.graph.transition_rows(self._terms, batch.pick(batch.windows.poi).cpu().numpy())
        return self.network.output(self.network(batch, self._hidden)) + bias
