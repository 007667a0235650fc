"""LightGCN's linear propagation on the user–POI graph."""

from typing import Any

import numba
import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from bench.kit.graphs import WeightedLists, bipartite, normalise_symmetrically
from bench.kit.simd import (
    add_rows,
    add_scaled,
    array_of,
    copy_row,
    has_kernels,
    parallel_kernel,
    share_of_lists,
    spread_row,
)


class LightPropagation(nn.Module):
    """Maps a (users + POIs, width) table E to E + ÂE + … + ÂᴸE, where Â = D^(−1/2) A D^(−1/2)."""

    def __init__(self, visited: sparse.csr_array, layers: int) -> None:
        super().__init__()
        self.adjacency = WeightedLists(normalise_symmetrically(bipartite(visited)))
        self.layers = layers
        users = visited.shape[0]
        nodes = sum(visited.shape)
        self._sides = (0, users, users, nodes) if users > nodes - users else (users, nodes, 0, users)
        """Where the larger side begins and ends, then the smaller."""

    def forward(self, table: Tensor, rows: Tensor | None = None) -> Tensor:
        """If only some `rows` of the result will be read, the last layer may leave out the others."""
        if rows is None:
            is_read = table.new_ones(len(table), dtype=torch.bool)
        else:
            is_read = table.new_zeros(len(table), dtype=torch.bool).index_fill_(0, rows.flatten(), True)
        return _Series.apply(table, self, is_read)

    def layer(self, base: Tensor, table: Tensor, wanted: Tensor, filled: Tensor) -> Tensor:
        """base + Â table. Rows that are not `wanted` may be wrong, and those of `table` not `filled` must be zero."""
        lists = self.adjacency
        if not has_kernels(table):
            return lists(table).add_(base)
        result = table.new_empty(table.shape)
        _, _, low, high = self._sides
        shares = table.new_empty(torch.get_num_threads(), high - low, table.shape[1])
        _layer(
            *map(array_of, (lists.offsets, lists.rows, lists.weights, base, table, wanted, filled, shares, result)),
            *self._sides,
        )
        return result


class _Series(torch.autograd.Function):
    """E + Â(E + Â(…)). Â is symmetric, so the gradient is the same series."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, graph: LightPropagation, read: Tensor) -> Tensor:
        total = table
        everywhere = torch.ones_like(read)
        ctx.arguments = graph, read, everywhere
        for layer in range(1, graph.layers + 1):
            total = graph.layer(table, total, read if layer == graph.layers else everywhere, everywhere)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        graph, read, everywhere = ctx.arguments
        total = gradients[0]
        for layer in range(graph.layers):
            total = graph.layer(gradients[0], total, everywhere, everywhere if layer else read)
        return total, None, None


@parallel_kernel
def _layer(
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    base: np.ndarray,
    table: np.ndarray,
    wanted: np.ndarray,
    filled: np.ndarray,
    shares: np.ndarray,
    result: np.ndarray,
    first: int,
    last: int,
    low: int,
    high: int,
) -> None:
    """One pass along the larger side serves both directions, so only the smaller is reached at random.

    Each thread sums what it sends there in a share of its own.
    """
    for part in numba.prange(len(shares)):
        share = shares[part]
        share.fill(0)
        for at in share_of_lists(offsets[first : last + 1], part, len(shares)):
            row = first + at
            start = offsets[row]
            stop = offsets[row + 1]
            total = result[row]
            copy_row(total, base[row])
            if wanted[row]:
                add_rows(total, weights[start:stop], table, columns[start:stop])
            if filled[row]:
                spread_row(share, weights[start:stop], table[row], columns[start:stop], low)
    for at in numba.prange(high - low):
        copy_row(result[low + at], base[low + at])
        for part in range(len(shares)):
            add_scaled(result[low + at], 1, shares[part, at])
