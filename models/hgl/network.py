"""HGL's upward, within-level and downward propagation (Eq. 2–5)."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from bench.kit.attention import attend, mean_of
from bench.kit.dropout import Dropout
from bench.kit.graphs import Lists, SparseMatrix, incidence
from bench.kit.layers import rows_of, to_tensor
from bench.kit.ragged import Ragged

from .features import POI_FIELD
from .hierarchy import Subgraph
from .settings import HglSettings


class Attention(nn.Module):
    """σ(mean over heads of Σ_x softmax_x(W_Q q · W_K x / √d) W_V x), with heads of full width."""

    def __init__(self, settings: HglSettings, value_per_head: bool = False) -> None:
        super().__init__()
        self.query = _matrices(settings.heads, settings.width)
        self.key = _matrices(settings.heads, settings.width)
        self.value = _matrices(settings.heads if value_per_head else 1, settings.width, settings.identity_start)
        self.activation = nn.ReLU() if settings.relu_after_attention else nn.Identity()

    def forward(self, asking: Tensor, lists: Lists, table: Tensor) -> Tensor:
        heads, width, _ = self.query.shape
        folded = torch.einsum("hda,hdb->ahb", self.query, self.key).flatten(1) / width**0.5
        pooled = attend((asking @ folded).unflatten(1, (heads, width)), lists, table)
        values = self.value.expand(heads, -1, -1).transpose(1, 2).flatten(0, 1) / heads
        return self.activation(pooled.flatten(1) @ values)

    def weights(self, asking: Tensor, table: Tensor) -> Tensor:
        """One node's attention to each row, as the mean over heads."""
        logits = torch.einsum("hd,hdx->hx", self.query @ asking, self.key @ table.T) / len(asking) ** 0.5
        return logits.softmax(dim=1).mean(dim=0)


class CheckinEncoder(nn.Module):
    """h⁰ = Linear([e_user; e_poi; e_hour; e_weekday; e_district; e_street; W · category vector])."""

    def __init__(self, sizes: list[int], category_vectors: sparse.csr_array, settings: HglSettings) -> None:
        super().__init__()
        width = settings.width
        std = settings.embedding_std
        self.category_vectors = SparseMatrix(category_vectors[:-1])
        self.tables = nn.ParameterList(torch.randn(size, width) * std for size in sizes[:-1])
        longest = category_vectors.power(2).sum(axis=1).max() ** 0.5 or 1
        self.text = nn.Parameter(torch.randn(category_vectors.shape[1], width) * std / longest)
        self.project = nn.Linear(len(sizes) * width, width)
        if settings.identity_start:
            nn.init.eye_(self.project.weight[:, POI_FIELD * width : (POI_FIELD + 1) * width])
        self._sizes = np.array(sizes)

    def forward(self, features: np.ndarray) -> Tensor:
        # Projecting each table and adding rows is the same as projecting each check-in's concatenation.
        tables = [*self.tables, self.category_vectors(self.text)]
        blocks = self.project.weight.chunk(len(tables), dim=1)
        projected = torch.cat([table @ block.T for table, block in zip(tables, blocks, strict=True)])
        rows = np.where(features < self._sizes, features + np.cumsum(self._sizes) - self._sizes, -1)
        adding = SparseMatrix(incidence(Ragged.from_padded(rows), len(projected)), projected.device)
        return adding(projected) + self.project.bias


class Network(nn.Module):
    def __init__(self, sizes: list[int], category_vectors: sparse.csr_array, settings: HglSettings) -> None:
        super().__init__()
        width = settings.width
        levels = settings.levels
        self.shortcuts = settings.shortcuts
        self.checkins = CheckinEncoder(sizes, category_vectors, settings)
        self.upward = nn.ModuleList(Attention(settings, value_per_head=level == 1) for level in range(1, levels))
        self.within = nn.ModuleList(Attention(settings) for _ in range(1, levels))
        self.norms = nn.ModuleList(nn.LayerNorm(width) if self.shortcuts else nn.Identity() for _ in range(levels))
        self.downward = nn.Sequential(
            Dropout(settings.input_dropout),
            nn.Linear(levels * width, 2 * width),
            nn.ReLU(),
            Dropout(settings.dropout),
            nn.Linear(2 * width, width),
        )
        self.output_dropout = Dropout(settings.output_dropout)

    def forward(self, subgraph: Subgraph, features: np.ndarray) -> Tensor:
        """The (queries, width) states z of Eq. 5. `features` describes the subgraph's check-ins."""
        nodes = self.checkins(features)
        device = nodes.device
        parts = [rows_of(nodes, to_tensor(subgraph.last, device))]
        for level, upward, within in zip(subgraph.levels, self.upward, self.within, strict=True):
            children = Lists(level.children, device)
            neighbours = Lists(level.neighbours, device)
            nodes = upward(mean_of(children, nodes), children, nodes)  # Eq. 2, 3
            own = rows_of(nodes, neighbours.rows[neighbours.offsets[:-1]])
            parts.append(within(own, neighbours, nodes))  # Eq. 4
        parts = [norm(part) for norm, part in zip(self.norms, parts, strict=True)]
        state = self.downward(torch.cat(parts, dim=1))  # Eq. 5
        if self.shortcuts:
            state = state + sum(parts[:2])
        return self.output_dropout(state)

    @property
    def pois(self) -> Tensor:
        """The (n_pois, width) table of POI embeddings, which is E in Eq. 6."""
        return self.checkins.tables[POI_FIELD]


def _matrices(count: int, width: int, identity: bool = False) -> nn.Parameter:
    start = nn.init.eye_ if identity else nn.init.xavier_uniform_
    return nn.Parameter(torch.stack([start(torch.empty(width, width)) for _ in range(count)]))
