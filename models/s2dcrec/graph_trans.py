"""GraphTrans, the spatio-temporal encoder (Eq. 8–11, 15)."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from bench.kit.attention import attend
from bench.kit.graphs import Lists, SparseMatrix, normalise_symmetrically
from bench.kit.ragged import Ragged

from .knowledge import MAX_HOPS, KnowledgeGraph
from .neighbours import most_similar, walk_samples
from .settings import S2dcrecSettings


class GraphTrans(nn.Module):
    """Attention over each POI's samples, then a weighted sum over its neighbours, layer after layer."""

    tie_order: Tensor
    # (POIs, k) each. They are saved with the weights, so that a model is scored on the graph it was trained on.
    neighbours: Tensor
    cosines: Tensor
    samples: Tensor

    def __init__(self, graph: KnowledgeGraph, settings: S2dcrecSettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        width, n_pois = settings.width, graph.visited.shape[1]
        shape = (n_pois, min(settings.neighbours, n_pois))
        self.register_buffer("tie_order", torch.randperm(n_pois))
        self.register_buffer("neighbours", torch.zeros(shape, dtype=torch.int64))
        self.register_buffer("cosines", torch.zeros(shape))
        self.register_buffer("samples", torch.zeros(shape, dtype=torch.int64))
        self.register_load_state_dict_post_hook(GraphTrans._index)

        last = nn.Linear(width, width)
        for weights in last.parameters():
            nn.init.zeros_(weights)  # Or the position code would swamp the embeddings.
        self.position_code = nn.Sequential(nn.Linear(1, width), nn.ReLU(), last)
        matrices = [nn.init.xavier_uniform_(torch.empty(width, width)) for _ in range(4 * settings.layers)]
        self.projections = nn.Parameter(torch.stack(matrices).unflatten(0, (settings.layers, 4)))
        """For each layer: W_q, W_k, W_v and W_m."""

    @torch.no_grad()
    def rewire(self, descriptions: Tensor, pois: Tensor) -> None:
        """Find neighbours anew, by the cosine of `descriptions` (Eq. 4–5, 8)."""
        self.neighbours, self.cosines = most_similar(descriptions, self.neighbours.shape[1], self.tie_order)
        steps = self.settings.walk_steps
        self.samples = walk_samples(pois, self.neighbours, steps) if steps else self.neighbours.clone()
        self._index()

    def _index(self, _: Any = None) -> None:
        n_pois, count = self.neighbours.shape
        neighbours, cosines, samples = (
            each.cpu().numpy().ravel() for each in (self.neighbours, self.cosines, self.samples)
        )
        offsets = np.arange(n_pois + 1) * count
        similar = sparse.csr_array((cosines, neighbours, offsets), (n_pois, n_pois), copy=True)
        # x_ij depends only on j and the hop count, so each such pair is computed once.
        hops = self.graph.hops(np.repeat(np.arange(n_pois), count), samples)
        pairs, lists = Ragged(offsets, samples * (MAX_HOPS + 1) + hops).renumbered()
        sources = np.column_stack([pairs // (MAX_HOPS + 1), n_pois + pairs % (MAX_HOPS + 1)]).ravel()
        adding = (np.ones(len(sources)), sources, np.arange(len(pairs) + 1) * 2)
        self.add_positions = SparseMatrix(sparse.csr_array(adding, (len(pairs), n_pois + MAX_HOPS + 1)))
        self.sample_lists = Lists(lists)
        self.spread = SparseMatrix(normalise_symmetrically(similar))
        self.to(self.neighbours.device)

    def forward(self, pois: Tensor) -> Tensor:
        heads, width = self.settings.heads, self.settings.width
        positions = self.position_code(torch.arange(MAX_HOPS + 1).to(pois)[:, None])  # Eq. 9
        total = state = pois
        for matrices in self.projections:
            query, key, value = matrices[:3].unflatten(2, (heads, -1))
            merge = matrices[3].unflatten(0, (heads, -1))
            asking = torch.einsum("ahd,bhd->ahb", query, key).flatten(1) / (width // heads) ** 0.5
            answering = torch.einsum("ahd,hdb->hab", value, merge).flatten(0, 1) * self.settings.attention_scale
            samples = self.add_positions(torch.cat([state, positions]))
            pooled = attend((state @ asking).unflatten(1, (heads, width)), self.sample_lists, samples)
            state = self.spread(torch.addmm(state, pooled.flatten(1), answering))  # Eq. 10–11
            total = total + state
        return total  # Eq. 15
