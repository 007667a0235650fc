"""Fixed sparse matrices that multiply embedding tables, and the graphs made of them."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from bench.kit.layers import to_tensor
from bench.kit.ragged import Ragged
from bench.kit.simd import add_rows, array_of, has_kernels, parallel_kernel, share_of_lists


class Lists(nn.Module):
    """A `Ragged` of row numbers that moves to the device with its network."""

    offsets: Tensor
    rows: Tensor

    def __init__(self, lists: Ragged, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.register_buffer("offsets", to_tensor(lists.offsets, device).long(), persistent=False)
        self.register_buffer("rows", to_tensor(lists.values, device).long(), persistent=False)

    @staticmethod
    def of(matrix: sparse.sparray) -> Lists:
        """The columns that each row of a matrix has."""
        rows = sparse.csr_array(matrix)
        return Lists(Ragged(rows.indptr, rows.indices))

    @staticmethod
    def grouped(owner: Tensor, rows: Tensor, count: int) -> Lists:
        """`count` lists, from each entry's list and row. The lists must ascend. A GPU makes them without waiting."""
        lists = Lists(Ragged(np.zeros(1, np.int64), np.zeros(0, np.int64)))
        lists.offsets = torch.searchsorted(owner.long(), torch.arange(count + 1, device=owner.device))
        lists.rows = rows.long()
        return lists

    @property
    def owner(self) -> Tensor:
        """For each of `rows`, the list that it is in."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.rows))

    def pool(self, table: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum of each list's rows of `table`; zero for an empty list."""
        return F.embedding_bag(
            self.rows, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )


class WeightedLists(Lists):
    """A sparse matrix, as each row's list of columns with their weights."""

    weights: Tensor

    def __init__(self, matrix: sparse.sparray, device: str | torch.device = "cpu") -> None:
        rows = sparse.csr_array(matrix)
        super().__init__(Ragged(rows.indptr, rows.indices), device)
        self.register_buffer("weights", to_tensor(rows.data, device).to(torch.get_default_dtype()), persistent=False)

    def forward(self, table: Tensor) -> Tensor:
        """The product of the matrix and a (columns, width) table. It has no gradient; `SparseMatrix` has one."""
        if not has_kernels(table):
            return self.pool(table.detach().contiguous(), self.weights)
        product = table.new_empty(len(self.offsets) - 1, table.shape[1])
        as_one_head = (self.weights[None], table[:, None], product[:, None])
        sum_lists(*map(array_of, (self.offsets, self.rows, *as_one_head)), torch.get_num_threads())
        return product


@parallel_kernel
def sum_lists(
    offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray, table: np.ndarray, sums: np.ndarray, threads: int
) -> None:
    """Fill `sums` with the weighted sum of each list's rows, for each head. The heads may share `table`."""
    for part in numba.prange(threads):
        for owner in share_of_lists(offsets, part, threads):
            start, stop = offsets[owner], offsets[owner + 1]
            for head in range(len(weights)):
                total = sums[owner, head]
                total.fill(0)
                add_rows(total, weights[head, start:stop], table[:, min(head, table.shape[1] - 1)], rows[start:stop])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, matrix: WeightedLists, transpose: WeightedLists) -> Tensor:
        ctx.transpose = transpose
        return matrix(table)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose(gradients[0]), None, None


class SparseMatrix(nn.Module):
    """Multiplies a dense table from the left. It keeps its transpose, so the gradient costs the same."""

    def __init__(self, matrix: sparse.sparray, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.matrix = WeightedLists(matrix, device)
        self.transpose = WeightedLists(matrix.T, device)

    def forward(self, table: Tensor) -> Tensor:
        return _Product.apply(table, self.matrix, self.transpose)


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
    """The matrix of A_ij / √(D_i D_j), where D holds the row sums of A."""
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
