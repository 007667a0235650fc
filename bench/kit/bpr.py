"""The BPR loss on rows of a table, without gathering those rows."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bench.kit.layers import rows_of
from bench.kit.simd import add_scaled, array_of, dot, has_kernels, kernel, parallel_kernel

_BLOCK_ROWS = 128


def bpr_loss(table: Tensor, batch: Tensor, l2: float = 0, scale: float = 1) -> Tensor:
    """mean softplus(s(u, j) − s(u, i)) + l2 / 2 · mean(‖e_u‖² + ‖e_i‖² + ‖e_j‖²), where s(u, i) = scale · e_u · e_i.

    `batch` is (2 + negatives, samples) rows of the table: u, i, then each j.
    """
    if has_kernels(table):
        return _FusedLoss.apply(table, batch.contiguous(), l2, scale)
    vectors = rows_of(table, batch)
    return _loss((vectors[0] * (vectors[2:] - vectors[1])).sum(dim=2) * scale, vectors.square().sum(dim=2), l2)


def bpr_loss_of_states(states: Tensor, table: Tensor, targets: Tensor, negatives: Tensor, l2: float = 0) -> Tensor:
    """`bpr_loss` where each sample has its own vector for u, in (samples, width). `negatives` is (samples, count)."""
    own = torch.arange(len(table), len(table) + len(states), device=table.device)
    return bpr_loss(torch.cat([table, states]), torch.vstack([own, targets, negatives.T]), l2)


def batch_l2(table: Tensor, batch: Tensor) -> Tensor:
    """The L2 term of `bpr_loss` alone, for (3, samples) rows of another table than the one that is scored."""
    shares = table.new_zeros(len(table)).index_add_(0, batch.flatten(), table.new_ones(batch.numel())) / batch.shape[1]
    return _HalfSquares.apply(table, shares)


def _loss(margins: Tensor, squares: Tensor, l2: float) -> Tensor:
    return F.softplus(margins).mean() + l2 / 2 * (squares[0] + squares[1] + squares[2:]).mean()


class _HalfSquares(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, shares: Tensor) -> Tensor:
        ctx.save_for_backward(table, shares)
        return torch.linalg.vector_norm(table, dim=1).square() @ shares / 2

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        table, shares = ctx.saved_tensors
        return table * (upstream[0] * shares)[:, None], None


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, batch: Tensor, l2: float, scale: float) -> Tensor:
        margins = table.new_empty(len(batch) - 2, batch.shape[1])
        squares = table.new_zeros(batch.shape)
        _measure(array_of(table), batch.numpy(), margins.numpy(), squares.numpy(), l2 > 0)
        ctx.factors = l2, scale
        ctx.save_for_backward(table, batch, margins.mul_(scale))
        return _loss(margins, squares, l2)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        table, batch, margins = ctx.saved_tensors
        l2, scale = ctx.factors
        outer = float(upstream[0])
        slopes = margins.sigmoid() * (outer * scale / margins.numel())
        by_table = table.new_empty(table.shape)
        arrays = map(array_of, (table, batch, torch.vstack([-slopes.sum(dim=0), slopes]), by_table))
        _gradients(
            *arrays, *chain_entries(batch.numpy(), len(table)), outer * l2 / batch.shape[1], torch.get_num_threads()
        )
        return by_table, None, None, None


@kernel
def chain_entries(batch: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's last entry in the batch, and the one before each entry; -1 ends a chain. `split_entry` reads one.

    A row then gathers its own gradient, so sums need no lock and come out the same on every run.
    """
    latest = np.full(n_rows, -1)
    earlier = np.empty_like(batch)
    for role in range(len(batch)):
        for sample in range(batch.shape[1]):
            row = batch[role, sample]
            earlier[role, sample] = latest[row]
            latest[row] = role << 32 | sample
    return latest, earlier


@numba.njit(inline="always")
def split_entry(entry: int) -> tuple[int, int]:
    """An entry's role (0 for the user, 1 for the positive, more for a negative) and its sample."""
    return entry >> 32, entry & 0xFFFFFFFF


@parallel_kernel
def _measure(
    table: np.ndarray, batch: np.ndarray, margins: np.ndarray, squares: np.ndarray, with_squares: bool
) -> None:
    for sample in numba.prange(batch.shape[1]):
        user = table[batch[0, sample]]
        positive = dot(user, table[batch[1, sample]])
        for negative in range(len(margins)):
            margins[negative, sample] = dot(user, table[batch[2 + negative, sample]]) - positive
        if with_squares:
            for role in range(len(batch)):
                squares[role, sample] = dot(table[batch[role, sample]], table[batch[role, sample]])


@parallel_kernel
def _gradients(
    table: np.ndarray,
    batch: np.ndarray,
    slopes: np.ndarray,
    by_table: np.ndarray,
    latest: np.ndarray,
    earlier: np.ndarray,
    decay: float,
    threads: int,
) -> None:
    """Fill `by_table` with the gradient. `slopes` holds those by the positive's score, then by each negative's."""
    # The threads take short blocks of rows in turn, since users' rows take longer than POIs'.
    for part in numba.prange(threads):
        for start in range(part * _BLOCK_ROWS, len(table), threads * _BLOCK_ROWS):
            for row in range(start, min(start + _BLOCK_ROWS, len(table))):
                total = by_table[row]
                entry = latest[row]
                uses = 0.0
                total.fill(0)
                while entry >= 0:
                    role, sample = split_entry(entry)
                    if role:
                        add_scaled(total, slopes[role - 1, sample], table[batch[0, sample]])
                    else:
                        for other in range(len(slopes)):
                            add_scaled(total, slopes[other, sample], table[batch[1 + other, sample]])
                    entry = earlier[role, sample]
                    uses += 1 if role < 2 else 1 / (len(slopes) - 1)
                if decay * uses:
                    add_scaled(total, decay * uses, table[row])
