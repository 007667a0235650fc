"""Layers that several models share."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.kit.dropout import Dropout
from bench.kit.geo import EARTH_RADIUS_KM
from bench.kit.simd import add_scaled, array_of, copy_row, has_kernels, kernel

_ARCSINE_TERMS = tuple(math.comb(2 * n, n) / (4**n * (2 * n + 1)) for n in reversed(range(9)))
"""Of its Taylor series, highest first."""


def to_tensor(values: np.ndarray, device: str | torch.device) -> Tensor:
    """The array as a tensor on the device. Floats take the network's precision."""
    return send(torch.tensor(values, dtype=torch.get_default_dtype() if values.dtype.kind == "f" else None), device)


def send(tensor: Tensor, device: str | torch.device) -> Tensor:
    """Copy a tensor to the device. Only a copy from pinned memory lets the host go on without waiting for a GPU."""
    return (tensor.pin_memory() if torch.device(device).type == "cuda" else tensor).to(device, non_blocking=True)


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a gradient that is fast and the same on every run."""
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def lookup(table: Tensor, rows: Tensor) -> Tensor:
    """`rows_of`, with zero for any row past the table's end: unknown users, POIs and categories, and padding."""
    if not table.numel():
        return table.new_zeros(*rows.shape, table.shape[1])
    if has_kernels(table):
        return _Lookup.apply(table, array_of(rows).astype(np.int64, copy=False).ravel()).unflatten(0, rows.shape)
    return rows_of(table, rows.clamp(max=len(table) - 1)) * (rows < len(table))[..., None]


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: np.ndarray) -> Tensor:
        ctx.arguments = rows, table.shape
        found = table.new_empty(len(rows), table.shape[1])
        _copy_rows(array_of(table), rows, found.numpy())
        return found

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        rows, shape = ctx.arguments
        by_table = gradients[0].new_zeros(shape)
        _add_back(array_of(gradients[0]), rows, by_table.numpy())
        return by_table, None


@kernel
def _copy_rows(table: np.ndarray, rows: np.ndarray, found: np.ndarray) -> None:
    for at, row in enumerate(rows):
        if row < 0:
            raise IndexError("A row of a table cannot be negative.")
        if row < len(table):
            copy_row(found[at], table[row])
        else:
            found[at].fill(0)


@kernel
def _add_back(gradients: np.ndarray, rows: np.ndarray, by_table: np.ndarray) -> None:
    for at, row in enumerate(rows):
        if row < len(by_table):
            add_scaled(by_table[row], 1, gradients[at])


def xavier_table(*sizes: int, width: int) -> nn.Parameter:
    """Embedding tables, each initialised for its own size, stacked so that one lookup serves them all."""
    return nn.Parameter(torch.cat([torch.randn(size, width) * math.sqrt(2 / (size + width)) for size in sizes]))


class Embedding(nn.Module):
    """An embedding table that gives zero for any row past its end, such as an unknown user or POI."""

    def __init__(self, size: int, width: int, std: float = 0.1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(size, width) * std)

    def forward(self, rows: Tensor) -> Tensor:
        return lookup(self.weight, rows)


class _UnitRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_(min=1e-12)
        unit = vectors / lengths
        ctx.save_for_backward(unit, lengths)
        return unit

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        unit, lengths = ctx.saved_tensors
        (upstream,) = gradients
        return upstream.addcmul(unit, torch.linalg.vecdot(upstream, unit)[..., None], value=-1).div_(lengths)


def unit_rows(vectors: Tensor) -> Tensor:
    """`F.normalize` along the last axis, with a gradient that takes a third of the passes."""
    return _UnitRows.apply(vectors)


class TransformerLayer(nn.Module):
    """A post-norm Transformer layer on (sequences, positions, width)."""

    def __init__(self, width: int, heads: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(dropout)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, inner), nn.ReLU(), self.dropout, nn.Linear(inner, width))
        self.first_norm = nn.LayerNorm(width)
        self.second_norm = nn.LayerNorm(width)

    def forward(self, states: Tensor, bias: Tensor | None = None, positions: Tensor | None = None) -> Tensor:
        """`bias` is added to the (sequences, heads, positions, positions) logits. It also holds any mask.

        `positions` are indices into the flattened (sequences, positions). If given, only their states are finished.
        """
        query, key, value = self.query_key_value(states).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        logits = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
        weights = (logits if bias is None else logits + bias).softmax(dim=3)
        attended = (self.dropout(weights) @ value).transpose(1, 2).flatten(2)
        if positions is not None:
            states, attended = (lookup(each.flatten(0, 1), positions) for each in (states, attended))
        states = self.first_norm(states + self.dropout(self.merge(attended)))
        return self.second_norm(states + self.dropout(self.feed_forward(states)))


def causal_mask(states: Tensor) -> Tensor:
    """The attention bias that hides later positions."""
    return states.new_full((states.shape[1],) * 2, -torch.inf).triu(1)


def sinusoids(states: Tensor) -> Tensor:
    """The (positions, width) sinusoidal position codes for (sequences, positions, width) states."""
    _, length, width = states.shape
    rates = 10_000 ** -(torch.arange(0, width, 2, dtype=states.dtype, device=states.device) / width)
    angles = torch.arange(length, device=states.device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]


def distances_km(points: Tensor, others: Tensor) -> Tensor:
    """The (..., a, b) great-circle distances of (..., a, 3) and (..., b, 3) unit vectors, with 0 where one is NaN."""
    if has_kernels(points) and points.dtype == torch.float32 and not (points.requires_grad or others.requires_grad):
        return _fast_distances_km(points, others)
    squared = (points[..., :, None, 0] - others[..., None, :, 0]).square_()
    for axis in (1, 2):
        gap = points[..., :, None, axis] - others[..., None, :, axis]
        squared.addcmul_(gap, gap)
    return squared.nan_to_num_().sqrt_().mul_(0.5).clamp_(max=1).asin_().mul_(2 * EARTH_RADIUS_KM)


def _fast_distances_km(points: Tensor, others: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(points.shape[:-2], others.shape[:-2])
    km = points.new_empty(*batch, points.shape[-2], others.shape[-2])
    if km.numel():
        points, others = (each.expand(*batch, -1, -1).reshape(-1, *each.shape[-2:]) for each in (points, others))
        shared = others[:1] if others.stride(0) == 0 else others
        _arcs(array_of(points), array_of(shared.mT), km.view(-1, *km.shape[-2:]).numpy())
    return km


@kernel
def _arcs(points: np.ndarray, others: np.ndarray, km: np.ndarray) -> None:
    """The arcsine is a polynomial that is exact to float32, since a call of the library's would not be vectorised."""
    number = np.float32
    for batch in range(len(points)):
        own = others[min(batch, len(others) - 1)]
        for at in range(points.shape[1]):
            x, y, z = points[batch, at, 0], points[batch, at, 1], points[batch, at, 2]
            for other in range(own.shape[1]):
                squared = ((x - own[0, other]) ** 2 + (y - own[1, other]) ** 2 + (z - own[2, other]) ** 2) * number(
                    0.25
                )
                sine = min(np.sqrt(squared), number(1)) if squared > 0 else number(0)
                # Beyond 60°, asin(s) = π/2 − 2 asin(√((1 − s) / 2)) keeps the series short.
                small = sine if sine <= 0.5 else np.sqrt(number(0.5) - number(0.5) * sine)
                series = number(0)
                for term in _ARCSINE_TERMS:
                    series = series * small * small + number(term)
                angle = small * series if sine <= 0.5 else number(np.pi / 2) - number(2) * small * series
                km[batch, at, other] = number(2 * EARTH_RADIUS_KM) * angle


def sampled_softmax_loss(positive: Tensor, negative: Tensor, targets: Tensor, negatives: Tensor) -> Tensor:
    """The mean cross-entropy of each target's logit against (samples, negatives) logits of shared negatives."""
    negative = negative.masked_fill(negatives == targets[:, None], -torch.inf)
    return -F.log_softmax(torch.cat([positive[:, None], negative], dim=1), dim=1)[:, 0].mean()
