"""Fixed sparse matrices that multiply embedding tables, and the graphs made of them."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from bench.kit.ragged import Ragged


class Lists(nn.Module):
    """A `Ragged` of row numbers that moves to the device with its network."""

    offsets: Tensor
    rows: Tensor

    def __init__(self, lists: Ragged) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.tensor(lists.offsets, dtype=torch.int64), persistent=False)
        self.register_buffer("rows", torch.tensor(lists.values, dtype=torch.int64), persistent=False)

    @staticmethod
    def of(matrix: sparse.sparray) -> "Lists":
        """The columns that each row of a matrix has."""
        rows = sparse.csr_array(matrix)
        return Lists(Ragged(rows.indptr, rows.indices))

    def pool(self, table: Tensor, mode: str = "sum", weights: Tensor | None = None) -> Tensor:
        """The sum or mean of each list's rows of `table`; zero for an empty list."""
        return F.embedding_bag(
            self.rows, table, self.offsets, mode=mode, per_sample_weights=weights, include_last_offset=True
        )


class _Rows(Lists):
    weights: Tensor

    def __init__(self, matrix: sparse.sparray) -> None:
        rows = sparse.csr_array(matrix)
        super().__init__(Ragged(rows.indptr, rows.indices))
        self.register_buffer("weights", torch.tensor(rows.data, dtype=torch.get_default_dtype()), persistent=False)

    def forward(self, table: Tensor) -> Tensor:
        # Without a gradient to track, `embedding_bag` takes its fast path.
        return self.pool(table.detach().contiguous(), weights=self.weights)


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

    def __init__(self, matrix: sparse.sparray) -> None:
        super().__init__()
        self.matrix, self.transpose = _Rows(matrix), _Rows(matrix.T)

    def forward(self, table: Tensor) -> Tensor:
        return _Product.apply(table, self.matrix, self.transpose)


class LightPropagation(nn.Module):
    """E + ÂE + … + ÂᴸE on the user–POI graph, where Â = D^(−1/2) A D^(−1/2) and users come first in E."""

    def __init__(self, visited: sparse.csr_array, layers: int) -> None:
        super().__init__()
        self.adjacency = SparseMatrix(normalise_symmetrically(bipartite(visited)))
        self.layers = layers

    def forward(self, table: Tensor) -> Tensor:
        total = table
        for _ in range(self.layers):
            total = table + self.adjacency(total)
        return total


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
