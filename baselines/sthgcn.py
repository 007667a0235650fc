"""Attention over a hypergraph whose edges are trajectories (Yan et al., SIGIR 2023).

A check-in is x = [e_user; e_poi; e_category; e_weekday; e_hour]. T and G encode hours and kilometres as
W cos(vω + φ). Heads have the full width, and Post is L2 scaling, BatchNorm, randomised ReLU and dropout.

    m_j = x_j + T(Δt_j) + G(Δs_j)        h = Post(MLP(LayerNorm([a + Σ_j softmax_j(LReLU(a · W_K m_j)) W_V m_j])))
    m_B = h_B + r_type + T(Δt) + G(Δs)   o = [Σ_B softmax_B(W_Q h · W_K m_B / √D) W_V m_B]
    s = Linear(Post(Linear(½ Linear(h) + ½ o)))

The first line exists twice: for the query's prefix, and for its neighbours B, which are earlier trajectories.

Departures from the authors' code, which lets the target choose the neighbours: links come from the prefix's
known POIs alone, and lead only to trajectories that had been over for 24 hours by the cut-off. They are the
user's latest and others' most similar, instead of a random draw, and a long trajectory gives its latest
check-ins. The rate has no steps. The `default` preset is narrower, has fewer links and interval frequencies,
and trains with AdamW, a rate that rises and falls, label smoothing and a sampled softmax.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries, Trial
from bench.kit.attention import attend
from bench.kit.checkins import TRAJECTORY_GAP_SECONDS
from bench.kit.dropout import Dropout
from bench.kit.geo import distance_km
from bench.kit.graphs import Lists
from bench.kit.layers import Embedding, rows_of, to_tensor, unit_rows
from bench.kit.memo import once_per_log
from bench.kit.model import join_notes
from bench.kit.next_poi import SoftmaxModel, SoftmaxSettings, or_popularity
from bench.kit.ragged import Ragged
from bench.kit.sessions import Neighbourhoods, Sessions
from bench.kit.training import DropRate, Schedule, Share

_SLOPES = (1 / 8, 1 / 3)
"""The range of the randomised ReLU's slope below zero."""


class SthgcnSettings(SoftmaxSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list sthgcn` shows those in use."""

    width: PositiveInt = 48
    """The width of each of a check-in's five embeddings."""
    frequencies: PositiveInt = 16
    heads: PositiveInt = 2
    inner_width: PositiveInt = 192
    own_links: NonNegativeInt = 20
    similar_links: NonNegativeInt = 3
    min_jaccard: Share = 0.005
    window: PositiveInt = 12
    """The most check-ins that are read of one trajectory."""
    block_size: PositiveInt = 8
    """Batches are made of blocks of this many consecutive queries of one user, which share neighbours."""
    embedding_std: PositiveFloat = 0.1
    dropout: DropRate = 0.1
    weight_decay: NonNegativeFloat = 0.1
    learning_rate: PositiveFloat = 3e-3
    warmup: Share = 0.05
    schedule: Schedule = "linear"
    batch_size: PositiveInt = 512
    epochs: PositiveInt = 8

    paper: ClassVar = {
        "width": 128,
        "frequencies": 640,
        "heads": 4,
        "inner_width": 768,
        "own_links": 100,
        "similar_links": 200,
        "window": 500,
        "block_size": 1,
        "embedding_std": 1,
        "warmup": 0,
        "dropout": 0.1,
        "label_smoothing": 0,
        "sampled_pois": 0,
        "weight_decay": 0,
        "learning_rate": 1e-4,
        "schedule": "constant",
        "batch_size": 64,
        "epochs": 20,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 48, 64]),
            "own_links": trial.suggest_int("own_links", 5, 50, log=True),
            "similar_links": trial.suggest_int("similar_links", 1, 20, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.5),
            "weight_decay": trial.suggest_float("weight_decay", 0.01, 1, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 5e-4, 2e-2, log=True),
        }


class _Intervals(nn.Module):
    """T(hours) + G(km) is `forward(gaps) @ matrix`. The matrix is linear, so it is never applied to a link."""

    def __init__(self, width: int, frequencies: int) -> None:
        super().__init__()
        self.rates = nn.Parameter(torch.logspace(0, -9, frequencies).repeat(2, 1))
        self.phases = nn.Parameter(torch.zeros(2, frequencies))
        self.matrix = nn.Parameter(torch.randn(2 * frequencies, width) * (2 / (frequencies + width)) ** 0.5)

    def forward(self, gaps: Tensor) -> Tensor:
        return torch.addcmul(self.phases, gaps[..., None], self.rates).cos().flatten(1)


class _Post(nn.Module):
    """Post of the equations: L2 scaling, BatchNorm, randomised ReLU and dropout."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.dropout = Dropout(dropout)

    def forward(self, states: Tensor) -> Tensor:
        self.norm.train(self.training and len(states) > 1)  # One row has no statistics.
        states = self.norm(unit_rows(states))
        if not self.training:
            return F.leaky_relu(states, sum(_SLOPES) / 2)
        slopes = torch.empty_like(states).uniform_(*_SLOPES).clamp_(min=states.detach().sign())
        return self.dropout(states * slopes)


class _Pooling(nn.Module):
    """Attention over lists of messages. Each is given as [vector; cosines; 1], and W_V is applied after the sum."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(dropout)
        self.key = nn.Linear(width, heads * width)
        self.value = nn.Linear(width, heads * width)

    def lift(self, layer: nn.Linear, intervals: _Intervals) -> Tensor:
        """The (heads, width, message) matrices that apply the layer to a message in that form."""
        weight = layer.weight
        return torch.cat([weight, weight @ intervals.matrix.T, layer.bias[:, None]], 1).unflatten(0, (self.heads, -1))

    def pool(self, asking: Tensor, lists: Lists, keys: Tensor, messages: Tensor, intervals: _Intervals) -> Tensor:
        kept = self.dropout(messages.new_ones(len(lists.rows), self.heads))
        pooled = attend(asking, lists, keys, None if keys is messages else messages, kept)
        return torch.einsum("rhm,hwm->rhw", pooled, self.lift(self.value, intervals))


class _TrajectoryEncoder(_Pooling):
    """Pools the messages m_j of each trajectory's check-ins into its vector h."""

    def __init__(self, width: int, settings: SthgcnSettings) -> None:
        super().__init__(width, settings.heads, 0.1)
        self.seeds = nn.Parameter(nn.init.xavier_uniform_(torch.empty(settings.heads, width)))
        self.finish = nn.Sequential(
            nn.LayerNorm(settings.heads * width),
            nn.Linear(settings.heads * width, settings.inner_width),
            nn.ReLU(),
            nn.Linear(settings.inner_width, width),
            _Post(width, settings.dropout),
        )

    def forward(self, messages: Tensor, lists: Lists, intervals: _Intervals) -> Tensor:
        folded = torch.einsum("hw,hwm->mh", self.seeds, self.lift(self.key, intervals))
        logits = F.leaky_relu(messages @ folded, 0.2)
        # A one-hot query makes each head read its own column of ready logits.
        asking = torch.eye(self.heads, device=logits.device).expand(len(lists.offsets) - 1, -1, -1)
        return self.finish((self.seeds + self.pool(asking, lists, logits, messages, intervals)).flatten(1))


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: SthgcnSettings) -> None:
        super().__init__()
        sizes = (train.n_users, train.n_pois, train.n_categories, 7, 24)
        self.window = settings.window
        width = len(sizes) * settings.width
        heads = settings.heads
        self.tables = nn.ModuleList(Embedding(size, settings.width, settings.embedding_std) for size in sizes)
        self.intervals = _Intervals(width, settings.frequencies)
        self.of_prefix = _TrajectoryEncoder(width, settings)
        self.of_neighbour = _TrajectoryEncoder(width, settings)
        self.link_types = nn.Parameter(torch.randn(2, width) * settings.embedding_std)
        self.query = nn.Linear(width, heads * width)
        self.skip = nn.Linear(width, heads * width)
        self.across = _Pooling(width, heads, 0.1)
        self.finish = nn.Sequential(nn.Linear(heads * width, width), _Post(width, settings.dropout))
        self.output = nn.Linear(width, train.n_pois)

    def forward(self, neighbourhoods: Neighbourhoods, last: np.ndarray) -> Tensor:
        sessions = neighbourhoods.sessions
        linked = neighbourhoods.of(last)
        links = Ragged.from_lengths(linked.lengths - 1, np.delete(linked.values, linked.offsets[:-1]))
        distinct, numbered = links.renumbered()
        prefix = self._encode(self.of_prefix, sessions, last)
        neighbours = self._encode(self.of_neighbour, sessions, distinct)

        asker = last[links.owner]
        other = links.values
        is_own = sessions.log.user[asker] == sessions.log.user[other]
        types = self._tensor(np.eye(2)[is_own.astype(int)])
        vectors = rows_of(neighbours, self._tensor(numbered.values)) + types @ self.link_types
        messages = self._messages([vectors], sessions.mean_time, sessions.centroid, asker, other)
        query = self.query(prefix).unflatten(1, (self.across.heads, -1)) / prefix.shape[1] ** 0.5
        asking = torch.einsum("rhw,hwm->rhm", query, self.across.lift(self.across.key, self.intervals))
        pooled = self.across.pool(asking, self._one_each(links), messages, messages, self.intervals)
        return self.finish((self.skip(prefix) + pooled.flatten(1)) / 2)

    def _encode(self, encoder: _TrajectoryEncoder, sessions: Sessions, trajectories: np.ndarray) -> Tensor:
        log = sessions.log
        members = sessions.members(trajectories, self.window)
        rows = members.values
        columns = (log.user, log.poi, log.category, log.weekday, log.hour)
        fields = [table(self._tensor(column[rows])) for table, column in zip(self.tables, columns, strict=True)]
        messages = self._messages(fields, log.time, sessions.position, trajectories[members.owner], rows)
        return encoder(messages, self._one_each(members), self.intervals)

    def _messages(
        self, vectors: list[Tensor], time: np.ndarray, position: np.ndarray, to: np.ndarray, source: np.ndarray
    ) -> Tensor:
        """The messages from the rows `source` to the rows `to`, each as [vector; cosines of the intervals; 1]."""
        km = np.nan_to_num(distance_km(*position[to].T, *position[source].T))
        cosines = self.intervals(self._tensor(np.column_stack([(time[to] - time[source]) / 3600, km])))
        return torch.cat([*vectors, cosines, cosines.new_ones(len(cosines), 1)], dim=1)

    def _one_each(self, lists: Ragged) -> Lists:
        """Every entry has a message of its own, since it has its own intervals."""
        return Lists(Ragged(lists.offsets, np.arange(len(lists.values))), self.link_types.device)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_tensor(values, self.link_types.device)


@once_per_log
def _trajectories(log: Checkins) -> Sessions:
    """The log's trajectories. One from the data's own ids is also cut at any gap of over 24 hours.

    A trajectory can be linked to once it is known to be over, and before the cut-off only such a gap tells that.
    """
    return Sessions(log, TRAJECTORY_GAP_SECONDS, may_join=~log.opens_trajectory)


class Sthgcn(SoftmaxModel):
    settings: SthgcnSettings
    network: _Network
    title = "STHGCN"
    tasks = ("next",)
    version = 2
    cost = 220

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        self._links_of(train).search_all()
        return _Network(train, self.settings)

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        return self.make_batches(np.argsort(self.queries.user, kind="stable"), self.settings.block_size)

    def loss(self, batch: np.ndarray) -> Tensor:
        output = self.network.output
        return self.catalogue_loss(self._states(self.queries[batch]), output.weight, batch, output.bias)

    def score(self, queries: Queries) -> Tensor:
        return or_popularity(self.network.output(self._states(queries)), queries.last < 0, self.queries.log)

    def note(self) -> str:
        return join_notes(
            {"leak-free links, by recency and similarity": True, "sampled softmax": self.settings.sampled_pois}
        )

    def _links_of(self, log: Checkins) -> Neighbourhoods:
        settings = self.settings
        return _trajectories(log).neighbourhoods(settings.own_links, settings.similar_links, settings.min_jaccard)

    def _states(self, queries: Queries) -> Tensor:
        return self.network(self._links_of(queries.log), np.maximum(queries.last, 0))
