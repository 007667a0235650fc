"""Transformer layers over sampled nodes, alternating with graph layers (Zhang et al., SIGIR 2024).

Each node of the user–POI graph samples the nodes with the largest (X + αÂX)Xᵀ, where X is the embedding table.
MLPs encode its degree and PageRank, and the hops to each sample. Then, with a graph layer between two
Transformer layers,

    h_i ← h_i + attention from i to its samples        h_i ← ReLU(W [h_i ‖ mean of its neighbours])

s is the dot product of the sums of the Transformer layers' outputs, trained with BPR. This is the paper's
design: the authors' code has neither sampling nor position codes, and its nodes never attend to each other.

Departures from the paper: position codes are added instead of passing through one more MLP. Samples are found
anew between epochs, instead of by random walks. Hops are capped at 4. In the `default` preset, attention is
scaled down, the graph layer has no ReLU and starts as the neighbours' mean, and there is an L2 term.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.bpr import bpr_loss
from bench.kit.graphs import SparseMatrix, bipartite, normalise_rows, normalise_symmetrically
from bench.kit.layers import xavier_table
from bench.kit.model import join_notes
from bench.kit.pairwise import PairwiseModel
from bench.kit.sampled_attention import SampledAttention, Samples, best_matches
from bench.kit.training import TrainingSettings

_HEADS = 4
_MAX_HOPS = 4
_DAMPING = 0.85


class TransGnnSettings(TrainingSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list transgnn` shows those in use."""

    width: Annotated[int, Field(gt=0, multiple_of=_HEADS)] = 64
    layers: PositiveInt = 3
    """The number of Transformer layers. A graph layer stands between each two."""
    samples: PositiveInt = 5
    alpha: NonNegativeFloat = 0.5
    resample_every: PositiveInt = 5
    attention_scale: PositiveFloat = 0.1
    linear_graph_layers: bool = True
    l2: NonNegativeFloat = 2e-2
    """The L2 penalty on the batch's final vectors. The layers could undo a penalty on the embeddings."""
    learning_rate: PositiveFloat = 5e-3
    epochs: PositiveInt = 80
    validate_every: PositiveInt = 2
    patience: PositiveInt = 12

    paper: ClassVar = {
        "width": 32,
        "samples": 20,
        "resample_every": 1,
        "attention_scale": 1,
        "linear_graph_layers": False,
        "l2": 0,
        "learning_rate": 1e-3,
        "epochs": 40,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "layers": trial.suggest_int("layers", 2, 3),
            "samples": trial.suggest_int("samples", 5, 25),
            "attention_scale": trial.suggest_float("attention_scale", 0.01, 1, log=True),
            "linear_graph_layers": trial.suggest_categorical("linear_graph_layers", [False, True]),
            "l2": trial.suggest_float("l2", 1e-5, 0.3, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 3e-4, 1e-2, log=True),
        }


def page_rank(graph: sparse.csr_array) -> np.ndarray:
    """The (nodes,) PageRank values, scaled to a mean of 1."""
    steps = normalise_rows(graph)
    rank = np.ones(graph.shape[0])
    for _ in range(50):
        rank = _DAMPING * (rank @ steps)
        rank += 1 - rank.mean()
    return rank


def _position_code(width: int) -> nn.Module:
    last = nn.Linear(width, width, bias=False)
    nn.init.zeros_(last.weight)  # Or it would swamp the embeddings.
    return nn.Sequential(nn.Linear(1, width), nn.ReLU(), last)


class _Network(nn.Module):
    sampled: Tensor
    """Saved with the weights, so that a model is scored on the samples it was trained on."""
    standing: Tensor

    def __init__(self, train: Checkins, settings: TransGnnSettings) -> None:
        super().__init__()
        self.settings = settings
        self.graph = bipartite(train.visited)
        width = settings.width
        nodes = self.graph.shape[0]
        self.table = xavier_table(train.n_users, train.n_pois, width=width)
        self.smooth = SparseMatrix(normalise_symmetrically(self.graph + sparse.csr_array(sparse.identity(nodes))))
        self.neighbour_mean = SparseMatrix(normalise_rows(self.graph))
        standing = np.log1p([np.diff(self.graph.indptr), page_rank(self.graph)])[..., None]
        self.register_buffer("standing", torch.tensor(standing, dtype=self.table.dtype), persistent=False)
        self.register_buffer("sampled", torch.zeros(nodes, min(settings.samples, nodes), dtype=torch.int64))
        self.register_load_state_dict_post_hook(_Network._index)

        self.degree_code, self.rank_code, self.hop_code = (_position_code(width) for _ in range(3))
        self.transformers = nn.ModuleList(SampledAttention(width, _HEADS) for _ in range(settings.layers))
        mixers = [nn.Linear(2 * width, width, bias=False) for _ in range(settings.layers - 1)]
        if settings.linear_graph_layers:
            for mixer in mixers:
                mixer.weight.data = torch.eye(2 * width)[width:].clone()
        self.mixers = nn.ModuleList(mixers)
        self.activation = nn.Identity() if settings.linear_graph_layers else nn.ReLU()

    @torch.no_grad()
    def resample(self) -> None:
        asking = self.table + self.settings.alpha * self.smooth(self.table)
        order = torch.arange(len(asking), device=asking.device)
        self.sampled = best_matches(asking, self.table, self.sampled.shape[1], order)[0]
        self._index()

    def _index(self, _: Any = None) -> None:
        self.samples = Samples(self.sampled, self.graph, _MAX_HOPS)

    def forward(self) -> Tensor:
        scale = self.settings.attention_scale
        degree, rank = self.standing
        hops = self.hop_code(torch.arange(_MAX_HOPS + 1, dtype=degree.dtype, device=degree.device)[:, None])
        state = self.table + scale * (self.degree_code(degree) + self.rank_code(rank))
        total = torch.zeros_like(state)
        for depth, transformer in enumerate(self.transformers):
            if depth:
                state = self.activation(self.mixers[depth - 1](torch.cat([state, self.neighbour_mean(state)], dim=1)))
            state = transformer(state, hops, self.samples, scale)
            total = total + state
        return total


class TransGnn(PairwiseModel):
    settings: TransGnnSettings
    network: _Network
    title = "TransGNN"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 75

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings)

    def batches(self, epoch: int) -> Sequence[Tensor]:
        if epoch % self.settings.resample_every == 0:
            self.network.resample()
        return super().batches(epoch)

    def loss(self, batch: Tensor) -> Tensor:
        return bpr_loss(self.network(), batch, self.settings.l2)

    def note(self) -> str:
        settings = self.settings
        return join_notes(
            {
                "the paper's design, not its code": True,
                "scaled attention": settings.attention_scale != 1,
                "linear graph layers": settings.linear_graph_layers,
            }
        )
