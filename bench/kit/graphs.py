"""Fixed sparse matrices that multiply embedding tables, and the graphs made of them."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from bench.kit.lanes import add_rows, add_scaled, array_of, has_kernels, parallel_kernel, share_of_lists
from bench.kit.layers import to_tensor
from bench.kit.ragged import Ragged

_KEPT_AT_ONCE = 512


class Lists(nn.Module):
    """A `Ragged` of row numbers that moves to the device with its network."""

    offsets: Tensor
    rows: Tensor

    def __init__(self, lists: Ragged, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.register_buffer("offsets", to_tensor(lists.offsets, device).long(), persistent=False)
        self.register_buffer("rows", to_tensor(lists.values, device).long(), persistent=False)

    @staticmethod
    def of(matrix: sparse.sparray) -> "Lists":
        """The columns that each row of a matrix has."""
        rows = sparse.csr_array(matrix)
        return Lists(Ragged(rows.indptr, rows.indices))

    @property
    def owner(self) -> Tensor:
        """For each of `rows`, the list that it is in."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.rows))

    def pool(self, table: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum of each list's rows of `table`; zero for an empty list."""
        return F.embedding_bag(
            self.rows, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )


class _Rows(Lists):
    weights: Tensor

    def __init__(self, matrix: sparse.sparray, device: str | torch.device = "cpu") -> None:
        rows = sparse.csr_array(matrix)
        super().__init__(Ragged(rows.indptr, rows.indices), device)
        self.register_buffer("weights", to_tensor(rows.data, device).to(torch.get_default_dtype()), persistent=False)

    def forward(
        self, table: Tensor, plus: Tensor | None = None, wanted: Tensor | None = None, filled: Tensor | None = None
    ) -> Tensor:
        """plus + matrix @ table. Rows that are not `wanted` may be left out, and those not `filled` must be zero."""
        table = table.detach().contiguous()
        if not has_kernels(table):
            product = self.pool(table, self.weights)
            return product if plus is None else product.add_(plus)
        product, everywhere = table.new_empty(len(self.offsets) - 1, table.shape[1]), torch.empty(0, dtype=torch.bool)
        masks = (everywhere if mask is None else mask for mask in (wanted, filled))
        inputs = (self.offsets, self.rows, self.weights, table, table[:0] if plus is None else plus, *masks)
        _multiply(*map(array_of, inputs), product.numpy(), torch.get_num_threads())
        return product


@parallel_kernel
def _multiply(
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    plus: np.ndarray,
    wanted: np.ndarray,
    filled: np.ndarray,
    product: np.ndarray,
    threads: int,
) -> None:
    for part in numba.prange(threads):
        kept_columns, kept_weights = np.empty(_KEPT_AT_ONCE, columns.dtype), np.empty(_KEPT_AT_ONCE, weights.dtype)
        for row in share_of_lists(offsets, part, threads):
            total, start, stop = product[row], offsets[row], offsets[row + 1]
            total.fill(0)
            if len(wanted) and not wanted[row]:
                continue
            if len(plus):
                add_scaled(total, 1, plus[row])
            if not len(filled):
                add_rows(total, weights[start:stop], table, columns[start:stop])
                continue
            for first in range(start, stop, _KEPT_AT_ONCE):
                count = 0
                for entry in range(first, min(first + _KEPT_AT_ONCE, stop)):
                    kept_columns[count], kept_weights[count] = columns[entry], weights[entry]
                    count += filled[columns[entry]]
                add_rows(total, kept_weights[:count], table, kept_columns[:count])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, matrix: _Rows, transpose: _Rows) -> Tensor:
        ctx.transpose = transpose
        return matrix(table)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose(gradients[0]), None, None


class SparseMatrix(nn.Module):
    """Multiplies a dense table from the left. It keeps its transpose, so the gradient costs the same."""

    def __init__(self, matrix: sparse.sparray, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.matrix, self.transpose = _Rows(matrix, device), _Rows(matrix.T, device)

    def forward(self, table: Tensor) -> Tensor:
        return _Product.apply(table, self.matrix, self.transpose)


class _Series(torch.autograd.Function):
    """E + Â(E + Â(…)). Â is symmetric, so the gradient is the same series."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, adjacency: _Rows, layers: int, wanted: Tensor | None) -> Tensor:
        ctx.arguments, total = (adjacency, layers, wanted), table
        for layer in range(1, layers + 1):
            total = adjacency(total, table, wanted=wanted if layer == layers else None)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        (adjacency, layers, wanted), total = ctx.arguments, gradients[0]
        for layer in range(layers):
            total = adjacency(total, gradients[0], filled=None if layer else wanted)
        return total, None, None, None


class LightPropagation(nn.Module):
    """E + ÂE + … + ÂᴸE on the user–POI graph, where Â = D^(−1/2) A D^(−1/2) and users come first in E."""

    def __init__(self, visited: sparse.csr_array, layers: int) -> None:
        super().__init__()
        self.adjacency, self.layers = _Rows(normalise_symmetrically(bipartite(visited))), layers

    def forward(self, table: Tensor, rows: Tensor | None = None) -> Tensor:
        """If only some `rows` of the result will be read, the last layer is computed for those alone."""
        wanted = None
        if rows is not None and rows.numel() < len(table):
            wanted = table.new_zeros(len(table), dtype=torch.bool).index_fill_(0, rows.flatten(), True)
        return _Series.apply(table, self.adjacency, self.layers, wanted)


def bipartite(edges: sparse.sparray) -> sparse.csr_array:
    """The square, symmetric matrix whose nodes are the rows of `edges`, then its columns."""
    return sparse.csr_array(sparse.bmat([[None, edges], [edges.T, None]]))


def incidence(lists: Ragged, columns: int) -> sparse.csr_array:
    """A matrix with a row for each list, and 1 at each of its values."""
    ones = np.ones(len(lists.values))
    return sparse.csr_array((ones, lists.values, lists.offsets), shape=(len(lists), columns), copy=True)


def normalise_rows(matrix: sparse.sparray) -> sparse.csr_array:
    """Each row divided by its sum, so that a product takes means."""
    return sparse.csr_array(matrix.multiply(_inverse_row_sums(matrix)[:, None]))


def normalise_symmetrically(matrix: sparse.sparray) -> sparse.csr_array:
    """A_ij / √(D_i D_j), where D holds the row sums."""
    scale = np.sqrt(_inverse_row_sums(matrix))
    return sparse.csr_array(matrix.multiply(scale[:, None]).multiply(scale[None, :]))


def _inverse_row_sums(matrix: sparse.sparray) -> np.ndarray:
    sums = np.asarray(matrix.sum(axis=1), np.float64).ravel()
    return np.divide(1, sums, out=np.zeros_like(sums), where=sums > 0)


def undirected(one: np.ndarray, other: np.ndarray, nodes: int) -> sparse.csr_array:
    """The symmetric 0/1 matrix of these edges, without loops."""
    differ = one != other
    edges = sparse.csr_array((np.ones(differ.sum(), np.float32), (one[differ], other[differ])), (nodes, nodes))
    return (edges + edges.T).sign()
