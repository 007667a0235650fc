"""A Transformer over trajectories, with a graph of everyone's steps (Yang, Liu and Zhao, SIGIR 2022).

A counts steps within training trajectories, Â = (D + I)⁻¹(A + I), and X = [count; category; lat; lon].

    E = three graph convolutions of X over Â                (`Gcn`)
    Φ_ij = LReLU(a₁ · WᵀX_i + a₂ · WᵀX_j)(1 + Â_ij)         (`TransitionAttentionMap`)
    x = [LReLU(Linear([e_u; E_p])); LReLU(Linear([Time2Vec(τ); e_category]))],  h = causal Transformer(x)
    s = Linear(h_n) + Φ[p_n],      loss = CE of the POI + 10 · MSE of the time of day + CE of the category

Departures from the authors' code: attention runs along the trajectory, where theirs runs across the batch,
and graph rows match POI ids, where theirs are permuted. Counts are logarithms, and they and the coordinates
are standardised; `raw_features` undoes that. The rate has no plateau rule, and a trajectory is read in
windows. The `default` preset has one smaller Transformer layer and a wider graph, and trains with AdamW,
a rate that rises and falls, label smoothing and a sampled softmax.
"""

from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from scipy import sparse
from sklearn.preprocessing import scale
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.checkins import DAY_SECONDS
from bench.kit.dropout import Dropout
from bench.kit.graphs import SparseMatrix, incidence, normalise_rows
from bench.kit.jit import compiled
from bench.kit.layers import Embedding, TransformerLayer, causal_mask, lookup, sinusoids, to_tensor
from bench.kit.model import join_notes
from bench.kit.next_poi import SoftmaxModel
from bench.kit.precision import product_dtype
from bench.kit.sampled_softmax import Candidates
from bench.kit.sequences import SequenceBatch, SequenceModel, SoftmaxSequenceSettings
from bench.kit.softmax import softmax_loss
from bench.kit.training import DropRate, Share

_SLOPE = 0.2
_TIME_LOSS_WEIGHT = 10
_MAP_WIDTH = 128
_MAP_GAIN = 1.414


class GetNextSettings(SoftmaxSequenceSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list getnext` shows those in use."""

    width: PositiveInt = 128
    """The width of the embeddings of users and POIs."""
    side_width: Annotated[int, Field(ge=2)] = 16
    """The width of the embeddings of times and categories."""
    graph_width: PositiveInt = 64
    """The width of the first graph convolution. The second is twice as wide."""
    layers: PositiveInt = 1
    inner_width: PositiveInt = 256
    raw_features: bool = False
    dropout: DropRate = 0.1
    learning_rate: PositiveFloat = 2e-3
    warmup: Share = 0.15
    batch_size: PositiveInt = 512
    epochs: PositiveInt = 8
    embedding_std: PositiveFloat = 0.3
    sampled_pois: NonNegativeInt = 512
    own_pois: NonNegativeInt = 96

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
    """The row-normalised transition matrix Â, (POIs, POIs), from consecutive check-ins within training trajectories."""
    before, after = train.transitions()
    inside = ~train.opens_trajectory[after]
    steps = (train.poi[before[inside]], train.poi[after[inside]])
    counts = sparse.csr_array((np.ones(inside.sum()), steps), (train.n_pois, train.n_pois))
    return normalise_rows(counts + sparse.csr_array(sparse.identity(train.n_pois)))


def _node_features(train: Checkins, raw: bool) -> sparse.csr_array:
    """The (POIs, features) matrix X, of each POI's check-in count, position and category names."""
    catalogue = train.catalogue
    numbers = np.column_stack([train.popularity if raw else np.log1p(train.popularity), catalogue.lat, catalogue.lon])
    numbers = numbers[:, ~np.isnan(numbers).all(axis=0)]
    tags = incidence(catalogue.category_tags.take(catalogue.category), catalogue.n_tags)
    return sparse.csr_array(sparse.hstack([sparse.csr_array(np.nan_to_num(numbers if raw else scale(numbers))), tags]))


class Gcn(nn.Module):
    """The POI embeddings E, by three graph convolutions of the node features X over Â."""

    def __init__(self, flow: sparse.csr_array, features: sparse.csr_array, settings: GetNextSettings) -> None:
        super().__init__()
        self.flow = SparseMatrix(flow)
        self.features = SparseMatrix(features)
        widths = [features.shape[1], settings.graph_width, 2 * settings.graph_width, settings.width]
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        for inputs, outputs in pairwise(widths):
            bound = outputs**-0.5
            self.weights.append(torch.empty(inputs, outputs).uniform_(-bound, bound))
            self.biases.append(torch.empty(outputs).uniform_(-bound, bound))
        self.dropout = Dropout(settings.dropout)

    def forward(self) -> Tensor:
        """The (POIs, 2 · graph_width) input of the last layer's weights, which `embed` applies to the rows it needs."""
        state = F.leaky_relu(self.flow(self.features(self.weights[0])) + self.biases[0], _SLOPE)
        state = F.leaky_relu(torch.addmm(self.biases[1], self.flow(state), self.weights[1]), _SLOPE)
        return self.flow(self.dropout(state))

    def embed(self, hidden: Tensor, pois: Tensor) -> Tensor:
        """The (..., width) rows of E for these POIs, from `forward`'s result. One outside the catalogue gets zero."""
        is_known = pois < len(hidden)
        return lookup(hidden, pois) @ self.weights[2] + self.biases[2] * is_known[..., None]


class TransitionAttentionMap(nn.Module):
    """Φ_ij = LReLU(a₁ · WᵀX_i + a₂ · WᵀX_j)(1 + Â_ij), which is added to the logits of the step from i to j."""

    def __init__(self, flow: sparse.csr_array, features: sparse.csr_array) -> None:
        super().__init__()
        self.features = SparseMatrix(features)
        # The spare, empty row is for a POI outside the catalogue.
        self.flow_rows = sparse.csr_array(sparse.vstack([flow, sparse.csr_array((1, flow.shape[1]))]))
        self.projection = nn.Parameter(nn.init.xavier_uniform_(torch.empty(features.shape[1], _MAP_WIDTH), _MAP_GAIN))
        """The matrix W."""
        self.ends = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2 * _MAP_WIDTH, 1), _MAP_GAIN))
        """The vector a₁ for the source, above a₂ for the destination."""

    def forward(self) -> Tensor:
        """The (POIs, 2) terms of each POI: a₁ · WᵀX as a source, and a₂ · WᵀX as a destination."""
        return self.features(self.projection @ self.ends.view(2, -1).T)

    def rows(self, terms: Tensor, sources: np.ndarray) -> Tensor:
        """The (sources, POIs) rows of Φ. Â is sparse, so its factor is applied to its own entries alone."""
        edges = self.flow_rows[sources].tocoo()
        row, column, source = (to_tensor(each, terms.device).long() for each in (edges.row, edges.col, sources))
        leaving = lookup(terms, source)[:, 0]
        arriving = terms[:, 1].contiguous()
        dtype = product_dtype(terms.dtype)
        # This is (POIs, sources), since the loss lays out its logits that way.
        columns = F.leaky_relu(arriving[:, None].to(dtype) + leaving.to(dtype), _SLOPE)
        on_edges = F.leaky_relu(leaving.index_select(0, row) + arriving.index_select(0, column), _SLOPE)
        extra = (on_edges * to_tensor(edges.data, terms.device)).to(dtype)
        return columns.index_put_((column, row), extra, accumulate=True).T

    def entries(self, terms: Tensor, sources: np.ndarray, candidates: Candidates) -> Tensor:
        """The (sources, columns) entries of Φ at each source's candidates."""
        flow = self.flow_rows
        factors = _one_plus_entries(flow.indptr, flow.indices, flow.data, sources, candidates.pois)
        leaving = lookup(terms, to_tensor(sources, terms.device))[:, :1]
        return F.leaky_relu(leaving + candidates.take(terms[:, 1]), _SLOPE) * to_tensor(factors, terms.device)


@compiled()
def _one_plus_entries(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, rows: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """1 + Â[rows[i], wanted[i, j]]. Spreading out one row at a time is far faster than SciPy's search."""
    found = np.empty(wanted.shape, np.float32)
    spread = np.ones(len(starts), np.float32)
    for at, row in enumerate(rows):
        for entry in range(starts[row], starts[row + 1]):
            spread[columns[entry]] += values[entry]
        for place in range(wanted.shape[1]):
            found[at, place] = spread[wanted[at, place]]
        for entry in range(starts[row], starts[row + 1]):
            spread[columns[entry]] = 1
    return found


class Time2Vec(nn.Module):
    """Maps (...) times τ to (..., width) vectors. Each entry is sin(ωτ + φ), except the last, which is ωτ + φ."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rates = nn.Parameter(torch.randn(width))
        self.phases = nn.Parameter(torch.randn(width))

    def forward(self, time: Tensor) -> Tensor:
        angles = time[..., None] * self.rates + self.phases
        return torch.cat([angles[..., :-1].sin(), angles[..., -1:]], dim=-1)


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: GetNextSettings) -> None:
        super().__init__()
        main, side = settings.width, settings.side_width
        width = 2 * (main + side)
        flow = flow_map(train)
        features = _node_features(train, settings.raw_features)
        self.gcn = Gcn(flow, features, settings)
        self.attention_map = TransitionAttentionMap(flow, features)
        self.users = Embedding(train.n_users, main, settings.embedding_std)
        self.categories = Embedding(train.n_categories, side, settings.embedding_std)
        self.time2vec = Time2Vec(side)
        self.user_poi_fusion = nn.Sequential(nn.Linear(2 * main, 2 * main), nn.LeakyReLU(_SLOPE))
        self.time_category_fusion = nn.Sequential(nn.Linear(2 * side, 2 * side), nn.LeakyReLU(_SLOPE))
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(
            TransformerLayer(width, 2, settings.inner_width, settings.dropout) for _ in range(settings.layers)
        )
        self.output = nn.Linear(width, train.n_pois)
        nn.init.uniform_(self.output.weight, -0.1, 0.1)
        nn.init.zeros_(self.output.bias)
        self.next_time = nn.Linear(width, 1)
        self.next_category = nn.Linear(width, train.n_categories + 1)

    def forward(self, batch: SequenceBatch, hidden: Tensor) -> Tensor:
        """The state h_n of each query. `hidden` is what the GCN returned."""
        windows = batch.windows
        time = self.time2vec(_time_of_day(windows.column(windows.log.local_time)))
        user_poi = torch.cat([self.users(windows.user), self.gcn.embed(hidden, windows.poi)], dim=2)
        time_category = torch.cat([time, self.categories(windows.category)], dim=2)
        states = torch.cat([self.user_poi_fusion(user_poi), self.time_category_fusion(time_category)], dim=2)
        states = self.dropout(states * states.shape[2] ** 0.5 + sinusoids(states))
        *earlier, last = self.layers
        for layer in earlier:
            states = layer(states, causal_mask(states))
        return last(states, causal_mask(states), batch.positions)


def _time_of_day(local_time: Tensor) -> Tensor:
    """The time τ, as a share of the day, rounded down to half an hour."""
    return local_time % DAY_SECONDS // 1800 / 48


class GetNext(SequenceModel, SoftmaxModel):
    settings: GetNextSettings
    network: _Network
    title = "GETNext"
    tasks = ("next",)
    version = 2
    cost = 170
    within_trajectory = True

    def note(self) -> str:
        return join_notes(
            {
                "attends along the trajectory, unlike the authors' code": True,
                "sampled softmax": self.settings.sampled_pois,
            }
        )

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        self._target_rows = train.timelines.values[train.timeline_position[self.queries.last] + 1]
        return _Network(train, self.settings)

    def window_loss(self, batch: SequenceBatch, samples: np.ndarray) -> Tensor:
        network = self.network
        log = self.queries.log
        rows = self._target_rows[samples]
        states = network(batch, network.gcn())
        time_loss = F.mse_loss(network.next_time(states)[:, 0], _time_of_day(self.tensor(log.local_time[rows])))
        category_loss = F.cross_entropy(network.next_category(states), self.tensor(log.category[rows]))
        return self._poi_loss(states, samples) + _TIME_LOSS_WEIGHT * time_loss + category_loss

    def _poi_loss(self, states: Tensor, samples: np.ndarray) -> Tensor:
        attention_map = self.network.attention_map
        output = self.network.output
        smoothing = self.settings.label_smoothing
        sources = self.queries.log.poi[self.queries.last[samples]]
        candidates = self.draw_candidates(samples)
        if candidates is None:
            shifts = attention_map.rows(attention_map(), sources)
            targets = self.tensor(self.targets[samples])
            return softmax_loss(states, output.weight, targets, output.bias, smoothing, shifts)
        shifts = attention_map.entries(attention_map(), sources, candidates)
        logits = candidates.logits(states, output.weight) + candidates.take(output.bias)
        return candidates.loss(logits + shifts, smoothing)

    def prepare_scoring(self) -> None:
        self._hidden = self.network.gcn()
        self._terms = self.network.attention_map()

    def window_scores(self, batch: SequenceBatch) -> Tensor:
        bias = self.network.attention_map.rows(self._terms, batch.pick(batch.windows.poi).cpu().numpy())
        return self.network.output(self.network(batch, self._hidden)) + bias
