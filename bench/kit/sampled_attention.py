"""Attention from each node of a graph to the nodes most like it, with a code for their distance in hops."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from bench.kit.attention import attend
from bench.kit.graphs import Lists, SparseMatrix, incidence
from bench.kit.jit import compiled
from bench.kit.ragged import Ragged

_BLOCK_ROWS = 256
_GROUP = 64


def best_matches(asking: Tensor, offered: Tensor, count: int, tie_order: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's best matches by `asking @ offered.T`, and their values. Both are (nodes, count).

    A node's first match is itself, with an infinite value.
    Nodes that are described alike tie exactly, so candidates are laid out in `tie_order`.
    """
    total = len(asking)
    groups = math.ceil(total / _GROUP)
    candidates = F.pad(offered[tie_order], (0, 0, 0, groups * _GROUP - total))
    position = tie_order.argsort()
    found = []
    values = []
    for rows in torch.arange(total, device=asking.device).split(_BLOCK_ROWS):
        similarity = asking[rows] @ candidates.T
        similarity[:, total:] = -torch.inf
        similarity.scatter_(1, position[rows, None], torch.inf)
        # The best entries lie in the groups with the best maxima, and finding those is far cheaper than a top-k.
        grouped = similarity.view(len(rows), groups, _GROUP)
        best_groups = grouped.amax(dim=2).topk(min(count, groups)).indices
        top = grouped.gather(1, best_groups[..., None].expand(-1, -1, _GROUP)).flatten(1).topk(count)
        found.append(tie_order[best_groups.gather(1, top.indices // _GROUP) * _GROUP + top.indices % _GROUP])
        values.append(top.values)
    return torch.cat(found), torch.cat(values)


class Samples(nn.Module):
    """For each node i and sample j, x_ij = h_j + code[hops from i to j]. `max_hops` is 3 or 4."""

    def __init__(self, samples: Tensor, graph: sparse.csr_array, max_hops: int) -> None:
        super().__init__()
        chosen = samples.cpu().numpy()
        codes = max_hops + 1
        nodes, count = chosen.shape
        hops = np.minimum(hop_counts(graph.indptr, graph.indices, chosen), max_hops)
        # x_ij depends only on j and the hop count, so each such pair is computed once.
        pairs, lists = Ragged(np.arange(nodes + 1) * count, (chosen * codes + hops).ravel()).renumbered()
        terms = Ragged.from_padded(np.column_stack([pairs // codes, nodes + pairs % codes]))
        self.add_codes = SparseMatrix(incidence(terms, nodes + codes))
        self.lists = Lists(lists)
        self.to(samples.device)


class SampledAttention(nn.Module):
    """t_i = [Σ_j softmax_j(h_i W_q · x_ij W_k / √head width) x_ij W_v for each head] W_m."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.matrices = nn.Parameter(
            torch.stack([nn.init.xavier_uniform_(torch.empty(width, width)) for _ in range(4)])
        )
        """The four (width, width) matrices W_q, W_k, W_v and W_m."""

    def forward(self, states: Tensor, codes: Tensor, samples: Samples, scale: float = 1) -> Tensor:
        """Return h + scale · t for (nodes, width) states h. `codes` has a row for each number of hops."""
        query, key, value, merge = self.matrices
        by_head = (self.heads, states.shape[1] // self.heads)
        asking = states @ (query / by_head[1] ** 0.5)
        terms = torch.cat([states, codes])
        # The matrices are linear, so they are applied to nodes and codes, and not to their many pairs.
        keys, values = (samples.add_codes(terms @ matrix).unflatten(1, by_head) for matrix in (key, value))
        pooled = attend(asking.unflatten(1, by_head), samples.lists, keys, values)
        return torch.addmm(states, pooled.flatten(1), merge * scale)


@compiled()
def hop_counts(starts: np.ndarray, adjacent: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The steps from each node to each of its samples in a symmetric graph; 4 for any more than 3."""
    hops = np.full(samples.shape, 4)
    reached_from = np.full(len(samples), -1)
    steps = np.zeros(len(samples), np.int64)
    for node in range(len(samples)):
        near = adjacent[starts[node] : starts[node + 1]]
        for middle in near:
            for far in adjacent[starts[middle] : starts[middle + 1]]:
                reached_from[far] = node
                steps[far] = 2
        reached_from[near] = node
        steps[near] = 1
        reached_from[node] = node
        steps[node] = 0
        for place, sample in enumerate(samples[node]):
            if reached_from[sample] == node:
                hops[node, place] = steps[sample]
                continue
            for beside in adjacent[starts[sample] : starts[sample + 1]]:
                if reached_from[beside] == node:
                    hops[node, place] = 3
                    break
    return hops
