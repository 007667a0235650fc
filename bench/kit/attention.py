"""Attention over lists of rows of a table, without gathering those rows."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from bench.kit.graphs import Lists


def attend(
    queries: Tensor, lists: Lists, keys: Tensor, values: Tensor | None = None, kept: Tensor | None = None
) -> Tensor:
    """out[r, h] = Σ_j softmax_j(queries[r, h] · keys[j]) values[j], over the rows j in list r.

    `queries` is (lists, heads, width). All heads share `keys` and `values`, which are tables: fold
    each head's key matrix into its query, and apply its value matrix afterwards. Without `values`, the
    keys are pooled. An empty list gives zero. `kept`, (entries, heads), multiplies the weights: it is their
    dropout mask.
    """
    kept = queries.new_ones(len(lists.rows), queries.shape[1]) if kept is None else kept
    if queries.device.type == "cpu":
        return _FusedAttention.apply(queries, keys, values, kept, lists)
    return attend_by_gathering(queries, lists, keys, keys if values is None else values, kept)


def attend_by_gathering(queries: Tensor, lists: Lists, keys: Tensor, values: Tensor, kept: Tensor) -> Tensor:
    """The same in tensor operations, for any device."""
    owner = torch.repeat_interleave(lists.offsets.diff(), output_size=len(lists.rows))
    logits = (queries[owner] * keys[lists.rows, None]).sum(dim=2)  # (entries, heads)
    blank = logits.new_zeros(queries.shape[:2])
    top = blank.scatter_reduce(0, owner[:, None].expand_as(logits), logits.detach(), "amax", include_self=False)
    weights = (logits - top[owner]).exp()
    weights = kept * weights / blank.index_add(0, owner, weights)[owner]
    pooled = queries.new_zeros(*blank.shape, values.shape[1])
    return pooled.index_add(0, owner, weights[..., None] * values[lists.rows, None])


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor | None, kept: Tensor, lists: Lists) -> Tensor:
        pooled = queries.new_empty(*queries.shape[:2], (keys if values is None else values).shape[1])
        weights = queries.new_empty(len(lists.rows), queries.shape[1])
        ctx.pools_keys = values is None
        inputs = (lists.offsets, lists.rows, queries, keys, keys if values is None else values, kept, weights)
        ctx.save_for_backward(*inputs)
        _pool(*map(_array, inputs), pooled.numpy())
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        offsets, rows, queries, keys, values, kept, weights = map(_array, ctx.saved_tensors)
        upstream = _array(gradients[0])
        by_query, by_logit, by_key = np.empty_like(queries), np.empty_like(weights), np.zeros_like(keys)
        by_value = by_key if ctx.pools_keys else np.zeros_like(values)
        _query_gradients(offsets, rows, keys, values, kept, weights, upstream, by_logit, by_query)
        _table_gradients(
            offsets, rows, queries, weights * kept, upstream, by_logit, by_key, by_value, torch.get_num_threads()
        )
        value_gradient = None if ctx.pools_keys else torch.from_numpy(by_value)
        return torch.from_numpy(by_query), torch.from_numpy(by_key), value_gradient, None, None


# Sums may be reordered into vector instructions, but a NaN must still come through.
_FAST = {"reassoc", "contract", "arcp"}


@numba.njit(fastmath=_FAST, inline="always")
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = left.dtype.type(0)
    for column in range(len(left)):
        total += left[column] * right[column]
    return total


@numba.njit(fastmath=_FAST, inline="always")
def _add_scaled(total: np.ndarray, scale: float, vector: np.ndarray) -> None:
    for column in range(len(total)):
        total[column] += scale * vector[column]


@numba.njit(parallel=True, fastmath=_FAST, cache=True, error_model="numpy")
def _pool(
    offsets: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    kept: np.ndarray,
    weights: np.ndarray,
    pooled: np.ndarray,
) -> None:
    for owner in numba.prange(len(queries)):
        start, stop = offsets[owner], offsets[owner + 1]
        for head in range(queries.shape[1]):
            top, total = weights.dtype.type(-np.inf), weights.dtype.type(0)
            for entry in range(start, stop):
                weights[entry, head] = _dot(queries[owner, head], keys[rows[entry]])
                top = max(top, weights[entry, head])
            for entry in range(start, stop):
                weights[entry, head] = np.exp(weights[entry, head] - top)
                total += weights[entry, head]
            pooled[owner, head] = 0
            for entry in range(start, stop):
                weights[entry, head] /= total
                _add_scaled(pooled[owner, head], weights[entry, head] * kept[entry, head], values[rows[entry]])


@numba.njit(parallel=True, fastmath=_FAST, cache=True)
def _query_gradients(
    offsets: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    kept: np.ndarray,
    weights: np.ndarray,
    upstream: np.ndarray,
    by_logit: np.ndarray,
    by_query: np.ndarray,
) -> None:
    for owner in numba.prange(len(upstream)):
        start, stop = offsets[owner], offsets[owner + 1]
        for head in range(upstream.shape[1]):
            mean = weights.dtype.type(0)
            for entry in range(start, stop):
                by_logit[entry, head] = _dot(upstream[owner, head], values[rows[entry]]) * kept[entry, head]
                mean += weights[entry, head] * by_logit[entry, head]
            by_query[owner, head] = 0
            for entry in range(start, stop):
                by_logit[entry, head] = weights[entry, head] * (by_logit[entry, head] - mean)
                _add_scaled(by_query[owner, head], by_logit[entry, head], keys[rows[entry]])


@numba.njit(parallel=True, fastmath=_FAST, cache=True)
def _table_gradients(
    offsets: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    weights: np.ndarray,
    upstream: np.ndarray,
    by_logit: np.ndarray,
    by_key: np.ndarray,
    by_value: np.ndarray,
    threads: int,
) -> None:
    # Each thread owns a band of the table's rows, so sums need no lock and come out the same on every run.
    for band in numba.prange(threads):
        low, high = len(by_key) * band // threads, len(by_key) * (band + 1) // threads
        for owner in range(len(queries)):
            for entry in range(offsets[owner], offsets[owner + 1]):
                row = rows[entry]
                if low <= row < high:
                    for head in range(queries.shape[1]):
                        _add_scaled(by_key[row], by_logit[entry, head], queries[owner, head])
                        _add_scaled(by_value[row], weights[entry, head], upstream[owner, head])
