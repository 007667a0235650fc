"""GraphTrans, the spatio-temporal encoder (Eq. 8–11, 15)."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from bench.kit.graphs import SparseMatrix, normalise_symmetrically
from bench.kit.sampled_attention import SampledAttention, Samples, best_matches

from .knowledge import KnowledgeGraph
from .settings import S2dcrecSettings
from .walk import walk_samples

MAX_HOPS = 3


class GraphTrans(nn.Module):
    """Attention over each POI's samples, then a weighted sum over its neighbours, layer after layer."""

    tie_order: Tensor
    # (POIs, k) each. They are saved with the weights, so that a model is scored on the graph it was trained on.
    neighbours: Tensor
    cosines: Tensor
    sampled: Tensor

    def __init__(self, graph: KnowledgeGraph, settings: S2dcrecSettings) -> None:
        super().__init__()
        self.transitions = graph.transitions
        self.settings = settings
        width = settings.width
        n_pois = graph.visited.shape[1]
        shape = (n_pois, min(settings.neighbours, n_pois))
        self.register_buffer("tie_order", torch.randperm(n_pois))
        self.register_buffer("neighbours", torch.zeros(shape, dtype=torch.int64))
        self.register_buffer("cosines", torch.zeros(shape))
        self.register_buffer("sampled", torch.zeros(shape, dtype=torch.int64))
        self.register_load_state_dict_post_hook(GraphTrans._index)

        last = nn.Linear(width, width)
        for weights in last.parameters():
            nn.init.zeros_(weights)  # Or the position code would swamp the embeddings.
        self.position_code = nn.Sequential(nn.Linear(1, width), nn.ReLU(), last)
        self.layers = nn.ModuleList(SampledAttention(width, settings.heads) for _ in range(settings.layers))

    @torch.no_grad()
    def rewire(self, descriptions: Tensor, pois: Tensor) -> None:
        """Find neighbours anew, by the cosine of `descriptions` (Eq. 4–5, 8)."""
        unit = F.normalize(descriptions, dim=1)
        steps = self.settings.walk_steps
        self.neighbours, cosines = best_matches(unit, unit, self.neighbours.shape[1], self.tie_order)
        self.cosines = cosines.clamp(0, 1)
        self.sampled = walk_samples(pois, self.neighbours, steps) if steps else self.neighbours.clone()
        self._index()

    def _index(self, _: Any = None) -> None:
        n_pois, count = self.neighbours.shape
        entries = (each.cpu().numpy().flatten() for each in (self.cosines, self.neighbours))
        similar = sparse.csr_array((*entries, np.arange(n_pois + 1) * count), (n_pois, n_pois))
        self.spread = SparseMatrix(normalise_symmetrically(similar), self.neighbours.device)
        self.samples = Samples(self.sampled, self.transitions, MAX_HOPS)

    def forward(self, pois: Tensor) -> Tensor:
        codes = self.position_code(torch.arange(MAX_HOPS + 1, dtype=pois.dtype, device=pois.device)[:, None])  # Eq. 9
        total = state = pois
        for layer in self.layers:
            state = self.spread(layer(state, codes, self.samples, self.settings.attention_scale))  # Eq. 10–11
            total = total + state
        return total  # Eq. 15
