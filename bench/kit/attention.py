"""Attention over lists of rows of a table, without gathering those rows."""

from typing import Any

import numba
import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from bench.kit.graphs import Lists, add_sums
from bench.kit.memo import once_per_log
from bench.kit.simd import array_of, dot_rows, has_kernels, kernel, parallel_kernel, share_of_lists


def attend(
    queries: Tensor, lists: Lists, keys: Tensor, values: Tensor | None = None, kept: Tensor | None = None
) -> Tensor:
    """out[r, h] = Σ_j softmax_j(queries[r, h] · keys[j, h]) values[j, h], over the rows j in list r.

    `queries` is (lists, heads, width), and the tables are (rows, heads, width). All heads share tables of (rows,
    width): fold each head's key matrix into its query, and apply its value matrix afterwards. Without `values`,
    the keys are pooled. An empty list gives zero. `kept`, (entries, heads), multiplies the weights: it is their
    dropout mask.
    """
    if keys.dim() == 2:
        keys = keys[:, None]
        if values is not None:
            values = values[:, None]
    if has_kernels(queries):
        return _FusedAttention.apply(queries, keys, values, kept, lists)
    owner = lists.owner
    logits = (queries[owner] * keys[lists.rows]).sum(dim=2)  # (entries, heads)
    blank = logits.new_zeros(queries.shape[:2])
    top = blank.scatter_reduce(0, owner[:, None].expand_as(logits), logits.detach(), "amax", include_self=False)
    weights = (logits - top[owner]).exp()
    weights = (weights if kept is None else kept * weights) / blank.index_add(0, owner, weights)[owner]
    messages = weights[..., None] * (keys if values is None else values)[lists.rows]
    return queries.new_zeros(*blank.shape, messages.shape[2]).index_add(0, owner, messages)


@torch.no_grad()
def dots(vectors: Tensor, lists: Lists, table: Tensor) -> Tensor:
    """The (entries,) dot products of each list's vector with each of its rows of `table`. They have no gradient."""
    if not has_kernels(table):
        return (vectors[lists.owner] * table[lists.rows]).sum(dim=1)
    products = table.new_empty(1, len(lists.rows))
    _dots(
        *map(array_of, (lists.offsets, lists.rows, vectors[:, None], table[:, None], products)), torch.get_num_threads()
    )
    return products[0]


def mean_of(lists: Lists, table: Tensor) -> Tensor:
    """The mean of each list's rows, which is attention with equal weights."""
    lengths = lists.offsets.diff()
    weights = lengths.to(table.dtype).reciprocal().repeat_interleave(lengths, output_size=len(lists.rows))
    return _FusedSum.apply(table, weights, lists) if has_kernels(table) else lists.pool(table, weights)


class _FusedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, weights: Tensor, lists: Lists) -> Tensor:
        ctx.lists = lists
        ctx.weights = array_of(weights)[None]
        ctx.shape = table.shape
        return lists.pool(table.detach(), weights)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        by_table = gradients[0].new_zeros(ctx.shape[0], 1, ctx.shape[1])
        _add_to_rows(ctx.lists, ctx.weights, array_of(gradients[0][:, None]), by_table)
        return by_table[:, 0], None, None


class _FusedAttention(torch.autograd.Function):
    """Weights are (heads, entries), so that those of one list and head are contiguous."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor | None, kept: Tensor | None, lists: Lists
    ) -> Tensor:
        ctx.lists = lists
        ctx.pools_keys = values is None
        if values is None:
            values = keys
        offsets = array_of(lists.offsets)
        rows = array_of(lists.rows)
        threads = torch.get_num_threads()
        weights = queries.new_empty(queries.shape[1], len(rows))
        pooled = queries.new_zeros(*queries.shape[:2], values.shape[2])
        _dots(offsets, rows, array_of(queries), array_of(keys), weights.numpy(), threads)
        _subtract_maxima(offsets, weights.numpy())
        _normalise(offsets, weights.exp_().numpy())
        dropped = weights if kept is None else weights * kept.T
        add_sums(offsets, rows, array_of(dropped), array_of(values), pooled.numpy(), threads)
        ctx.save_for_backward(queries, keys, values, weights, dropped)
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        queries, keys, values, weights, dropped, upstream = map(array_of, (*ctx.saved_tensors, *gradients))
        offsets = array_of(ctx.lists.offsets)
        rows = array_of(ctx.lists.rows)
        threads = torch.get_num_threads()
        by_query = gradients[0].new_zeros(queries.shape)
        by_key = gradients[0].new_zeros(keys.shape)
        by_logit = np.empty_like(weights)
        by_value = by_key if ctx.pools_keys else by_key.new_zeros(values.shape)
        _dots(offsets, rows, upstream, values, by_logit, threads)
        _through_softmax(offsets, weights, dropped, by_logit)
        add_sums(offsets, rows, by_logit, keys, by_query.numpy(), threads)
        _add_to_rows(ctx.lists, by_logit, queries, by_key)
        _add_to_rows(ctx.lists, dropped, upstream, by_value)
        return by_query, by_key, None if ctx.pools_keys else by_value, None, None


def _add_to_rows(lists: Lists, weights: np.ndarray, vectors: np.ndarray, table: Tensor) -> None:
    """Each row gathers the vectors of the lists that hold it, so sums need no lock and are the same on every run."""
    starts, owners, entries = _holders(lists, len(table))
    add_sums(starts, owners, weights.take(entries, axis=1), vectors, table.numpy(), torch.get_num_threads())


@once_per_log
def _holders(lists: Lists, n_rows: int) -> list[np.ndarray]:
    """For each row of a table, the lists and the entries that hold it, as offsets and two flat arrays."""
    offsets = array_of(lists.offsets)
    rows = array_of(lists.rows)
    by_row = sparse.csr_array((np.arange(len(rows)), rows, offsets), (len(offsets) - 1, n_rows)).tocsc()
    return [each.astype(np.int64, copy=False) for each in (by_row.indptr, by_row.indices, by_row.data)]


@parallel_kernel
def _dots(
    offsets: np.ndarray, rows: np.ndarray, vectors: np.ndarray, table: np.ndarray, products: np.ndarray, threads: int
) -> None:
    """For each head and entry, its list's vector · its row."""
    for part in numba.prange(threads):
        for owner in share_of_lists(offsets, part, threads):
            start, stop = offsets[owner], offsets[owner + 1]
            for head in range(len(products)):
                own = table[:, min(head, table.shape[1] - 1)]
                dot_rows(products[head, start:stop], vectors[owner, head], own, rows[start:stop])


@kernel
def _subtract_maxima(offsets: np.ndarray, logits: np.ndarray) -> None:
    for of_head in logits:
        for owner in range(len(offsets) - 1):
            own = of_head[offsets[owner] : offsets[owner + 1]]
            top = logits.dtype.type(-np.inf)
            for at in range(len(own)):
                top = max(top, own[at])
            for at in range(len(own)):
                own[at] -= top


@kernel
def _normalise(offsets: np.ndarray, weights: np.ndarray) -> None:
    for of_head in weights:
        for owner in range(len(offsets) - 1):
            own = of_head[offsets[owner] : offsets[owner + 1]]
            total = own.sum()
            for at in range(len(own)):
                own[at] /= total


@kernel
def _through_softmax(offsets: np.ndarray, weights: np.ndarray, dropped: np.ndarray, slopes: np.ndarray) -> None:
    """From the gradients of the weights after dropout, to those of the logits."""
    for head in range(len(weights)):
        for owner in range(len(offsets) - 1):
            entries = range(np.uint64(offsets[owner]), np.uint64(offsets[owner + 1]))
            mean = weights.dtype.type(0)
            for at in entries:
                slopes[head, at] *= dropped[head, at]
                mean += slopes[head, at]
            for at in entries:
                slopes[head, at] -= mean * weights[head, at]
