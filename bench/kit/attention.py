"""Attention over lists of rows of a table, without gathering those rows."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from bench.kit.graphs import Lists, sum_lists
from bench.kit.simd import add_scaled, array_of, dot, has_kernels, kernel, parallel_kernel, share_of_lists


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
    return _dots(lists, vectors[:, None], table[:, None])[0]


def mean_of(lists: Lists, table: Tensor) -> Tensor:
    """The mean of each list's rows, which is attention with equal weights."""
    lengths = lists.offsets.diff()
    weights = lengths.to(table.dtype).reciprocal().repeat_interleave(lengths, output_size=len(lists.rows))
    return sum_of(lists, table, weights)


def sum_of(lists: Lists, table: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of each list's rows. The (entries,) weights get no gradient."""
    return _FusedSum.apply(table, weights, lists) if has_kernels(table) else lists.pool(table, weights.detach())


def add_to_rows(lists: Lists, weights: Tensor, vectors: Tensor, table: Tensor) -> Tensor:
    """On a CPU, add each list's (lists, heads, width) vectors to its rows of `table`, by (heads, entries) weights."""
    _spread(*map(array_of, (lists.offsets, lists.rows, weights, vectors, table)), torch.get_num_threads())
    return table


def _dots(lists: Lists, vectors: Tensor, table: Tensor) -> Tensor:
    products = table.new_empty(vectors.shape[1], len(lists.rows))
    _multiply(*map(array_of, (lists.offsets, lists.rows, vectors, table, products)), torch.get_num_threads())
    return products


def _sums(lists: Lists, weights: Tensor, table: Tensor) -> Tensor:
    sums = table.new_empty(len(lists.offsets) - 1, len(weights), table.shape[2])
    sum_lists(*map(array_of, (lists.offsets, lists.rows, weights, table, sums)), torch.get_num_threads())
    return sums


class _FusedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, weights: Tensor, lists: Lists) -> Tensor:
        ctx.arguments = lists, weights[None], (len(table), 1, table.shape[1])
        return _sums(lists, weights[None], table[:, None])[:, 0]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        lists, weights, shape = ctx.arguments
        return add_to_rows(lists, weights, gradients[0][:, None], gradients[0].new_zeros(shape))[:, 0], None, None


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
        weights = _dots(lists, queries, keys)
        _subtract_maxima(offsets, weights.numpy())
        _normalise(offsets, weights.exp_().numpy())
        dropped = weights if kept is None else weights * kept.T
        ctx.save_for_backward(queries, keys, values, weights, dropped)
        return _sums(lists, dropped, values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        queries, keys, values, weights, dropped = ctx.saved_tensors
        lists = ctx.lists
        upstream = gradients[0].contiguous()
        by_logit = _dots(lists, upstream, values)
        _through_softmax(*map(array_of, (lists.offsets, weights, dropped, by_logit)))
        by_key = add_to_rows(lists, by_logit, queries, keys.new_zeros(keys.shape))
        by_value = add_to_rows(lists, dropped, upstream, by_key if ctx.pools_keys else values.new_zeros(values.shape))
        return _sums(lists, by_logit, keys), by_key, None if ctx.pools_keys else by_value, None, None


@parallel_kernel
def _multiply(
    offsets: np.ndarray, rows: np.ndarray, vectors: np.ndarray, table: np.ndarray, products: np.ndarray, threads: int
) -> None:
    """For each entry and head, its list's vector · its row."""
    last_head = table.shape[1] - 1
    for part in numba.prange(threads):
        for owner in share_of_lists(offsets, part, threads):
            for entry in range(offsets[owner], offsets[owner + 1]):
                row = rows[entry]
                for head in range(len(products)):
                    products[head, entry] = dot(vectors[owner, head], table[row, min(head, last_head)])


@parallel_kernel
def _spread(
    offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray, vectors: np.ndarray, table: np.ndarray, threads: int
) -> None:
    """Each thread writes its own range of rows, so sums need no lock and are the same on every run."""
    last_head = table.shape[1] - 1
    for part in numba.prange(threads):
        low = len(table) * part // threads
        high = len(table) * (part + 1) // threads
        for owner in range(len(offsets) - 1):
            for entry in range(offsets[owner], offsets[owner + 1]):
                row = rows[entry]
                if low <= row < high:
                    for head in range(len(weights)):
                        add_scaled(table[row, min(head, last_head)], weights[head, entry], vectors[owner, head])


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
