"""The BPR loss on rows of a table, without gathering those rows."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bench.kit.lanes import add_scaled, array_of, dot, has_kernels, parallel_kernel
from bench.kit.layers import rows_of


def bpr_loss(table: Tensor, batch: Tensor, l2: float = 0, penalised: Tensor | None = None, scale: float = 1) -> Tensor:
    """mean softplus(s(u, j) − s(u, i)) + l2 / 2 · mean(‖e_u‖² + ‖e_i‖² + ‖e_j‖²), where s is scale · a dot product.

    `batch` is (2 + negatives, samples) rows: u, i, then each j. The e are rows of `penalised`, or else of `table`.
    """
    if has_kernels(table):
        return _FusedLoss.apply(table, penalised, batch, l2, scale)
    vectors, squares = rows_of(table, batch), rows_of(table if penalised is None else penalised, batch).square().sum(2)
    margins = (vectors[0] * (vectors[2:] - vectors[1])).sum(dim=2) * scale
    return F.softplus(margins).mean() + l2 / 2 * (squares[0] + squares[1] + squares[2:]).mean()


def bpr_loss_of_states(states: Tensor, table: Tensor, targets: Tensor, negatives: Tensor, l2: float = 0) -> Tensor:
    """The same, where each sample has a vector of its own for u. `negatives` is (samples, count)."""
    own = torch.arange(len(table), len(table) + len(states), device=table.device)
    return bpr_loss(torch.cat([table, states]), torch.vstack([own, targets, negatives.T]), l2)


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, penalised: Tensor | None, batch: Tensor, l2: float, scale: float) -> Tensor:
        ctx.is_shared, ctx.factors = penalised is None, (l2, scale)
        scores, squares = table.new_empty(len(batch) - 1, batch.shape[1]), table.new_empty(batch.shape)
        inputs = (table, table if penalised is None else penalised, batch.contiguous())
        _measure(*map(array_of, inputs), scores.numpy(), squares.numpy())
        margins = (scores[1:] - scores[0]) * scale
        ctx.save_for_backward(*inputs, margins)
        return F.softplus(margins).mean() + l2 / 2 * (squares[0] + squares[1] + squares[2:]).mean()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (table, penalised, batch, margins), (l2, scale), outer = ctx.saved_tensors, ctx.factors, float(upstream[0])
        slopes, by_table = margins.sigmoid() * (outer * scale / margins.numel()), table.new_zeros(table.shape)
        by_penalised = by_table if ctx.is_shared else penalised.new_zeros(penalised.shape)
        arrays = map(array_of, (table, penalised, batch, slopes, by_table, by_penalised))
        _gradients(*arrays, outer * l2 / batch.shape[1], torch.get_num_threads())
        return by_table, None if ctx.is_shared else by_penalised, None, None, None


@parallel_kernel
def _measure(
    table: np.ndarray, penalised: np.ndarray, batch: np.ndarray, scores: np.ndarray, squares: np.ndarray
) -> None:
    for sample in numba.prange(batch.shape[1]):
        for role in range(len(batch)):
            row = batch[role, sample]
            squares[role, sample] = dot(penalised[row], penalised[row])
            if role:
                scores[role - 1, sample] = dot(table[batch[0, sample]], table[row])


@parallel_kernel
def _gradients(
    table: np.ndarray,
    penalised: np.ndarray,
    batch: np.ndarray,
    slopes: np.ndarray,
    by_table: np.ndarray,
    by_penalised: np.ndarray,
    decay: float,
    threads: int,
) -> None:
    # Each thread owns every so-manyth run of rows, so sums need no lock and come out the same on every run.
    for part in numba.prange(threads):
        for sample in range(batch.shape[1]):
            user, pull = batch[0, sample], slopes.dtype.type(0)
            for negative in range(len(slopes)):
                pull -= slopes[negative, sample]
            owns_user = np.uint32(user >> 4) % np.uint32(threads) == part
            if owns_user:
                add_scaled(by_penalised[user], decay, penalised[user])
            for role in range(1, len(batch)):
                poi, slope = batch[role, sample], pull if role == 1 else slopes[role - 2, sample]
                if owns_user:
                    add_scaled(by_table[user], slope, table[poi])
                if np.uint32(poi >> 4) % np.uint32(threads) == part:
                    add_scaled(by_table[poi], slope, table[user])
                    add_scaled(by_penalised[poi], decay if role == 1 else decay / len(slopes), penalised[poi])
