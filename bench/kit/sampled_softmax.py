"""An estimate of the softmax over the whole catalogue, from a few hundred POIs for each sample.

A trained model puts most of its probability on the target and on the user's usual places, so those are summed
exactly. The rest of the catalogue is sampled once for the whole batch, and each POI that was drawn counts by the
inverse of its chance. The estimate of the softmax's denominator is therefore unbiased.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.kit.attention import add_to_rows, dots, sum_of
from bench.kit.checkins import Checkins
from bench.kit.graphs import Lists
from bench.kit.layers import rows_of, to_tensor
from bench.kit.ragged import Ragged
from bench.kit.simd import has_kernels


@dataclass(frozen=True)
class Candidates:
    """The POIs whose logits a batch needs. A sample's columns are its own POIs, and then those that were drawn."""

    own: np.ndarray
    """The (samples, count) POIs of each sample: its target, and then its user's usual places."""
    drawn: np.ndarray
    """The POIs that all samples share."""
    weights: np.ndarray
    """The (samples, columns) number of POIs that each column stands for. It is 0 for a repeat."""

    @property
    def pois(self) -> np.ndarray:
        """The (samples, columns) POIs."""
        return np.hstack([self.own, np.broadcast_to(self.drawn, (len(self.own), len(self.drawn)))])

    def take(self, values: Tensor) -> Tensor:
        """The (samples, columns) entries of a vector that has one for each POI."""
        own, drawn = (rows_of(values, to_tensor(each, values.device)) for each in (self.own, self.drawn))
        return torch.cat([own, drawn.expand(len(own), -1)], dim=1)

    def logits(self, states: Tensor, table: Tensor) -> Tensor:
        """The (samples, columns) entries of `states @ table.T`."""
        own, drawn = (to_tensor(each, table.device) for each in (self.own, self.drawn))
        if has_kernels(table):
            offsets = np.arange(len(own) + 1) * own.shape[1]
            return _Logits.apply(states, table, Lists(Ragged(offsets, self.own.ravel())), drawn)
        return torch.cat([(rows_of(table, own) @ states[..., None])[..., 0], states @ rows_of(table, drawn).T], dim=1)

    def loss(self, logits: Tensor, label_smoothing: float = 0) -> Tensor:
        """The mean cross-entropy of the targets."""
        return _CrossEntropy.apply(logits, to_tensor(self.weights, logits.device), label_smoothing)


class CandidateSampler:
    """Takes each user's `own` most visited places, and draws about `sampled` others."""

    def __init__(self, train: Checkins, own: int, sampled: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._usual = _usual_places(train, own)
        # The square root is a compromise between the popular POIs, which weigh most, and the many rare ones.
        shares = np.sqrt(train.popularity + 1)
        self._chances = np.minimum(sampled * shares / shares.sum(), 1)

    def draw(self, users: np.ndarray, targets: np.ndarray) -> Candidates:
        n_pois = len(self._chances)
        drawn = np.flatnonzero(self._rng.random(n_pois) < self._chances)
        usual = self._usual[users]
        is_counted = (usual >= 0) & (usual != targets[:, None])
        own = np.column_stack([targets, np.where(is_counted, usual, targets[:, None])])

        weights = np.ones((len(own), own.shape[1] + len(drawn)), np.float32)
        weights[:, own.shape[1] :] = 1 / self._chances[drawn]
        # A POI that was drawn must not count twice. One that was not drawn points at the target's column.
        column = np.zeros(n_pois, np.int64)
        column[drawn] = own.shape[1] + np.arange(len(drawn))
        np.put_along_axis(weights, column[own], 0, axis=1)
        weights[:, 0] = 1
        weights[:, 1 : own.shape[1]] = is_counted
        return Candidates(own, drawn, weights)


def _usual_places(train: Checkins, count: int) -> np.ndarray:
    """The (users, count) POIs that each user has visited most, padded with -1."""
    visits = train.visit_counts.tocoo()
    order = np.lexsort((-visits.data, visits.row))
    place = np.arange(visits.nnz) - train.visit_counts.indptr[visits.row]
    usual = np.full((train.n_users, count), -1)
    usual[visits.row[place < count], place[place < count]] = visits.col[order][place < count]
    return usual


class _Logits(torch.autograd.Function):
    """It gathers no sample's own rows, and makes one gradient for the table where autograd would add up two."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, table: Tensor, own: Lists, drawn: Tensor) -> Tensor:
        ctx.own = own
        ctx.save_for_backward(states, table, drawn)
        return torch.cat([dots(states, own, table).view(len(states), -1), states @ table[drawn].T], dim=1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        states, table, drawn = (each.detach() for each in ctx.saved_tensors)
        by_own, by_drawn = gradients[0].split([gradients[0].shape[1] - len(drawn), len(drawn)], dim=1)
        by_own = by_own.flatten()
        by_state = sum_of(ctx.own, table, by_own).addmm_(by_drawn, table[drawn])
        by_table = torch.zeros_like(table).index_copy_(0, drawn, by_drawn.T @ states)
        add_to_rows(ctx.own, by_own[None], states[:, None], by_table[:, None])
        return by_state, by_table, None, None


class _CrossEntropy(torch.autograd.Function):
    """log Σ w exp(s) − (1 − ε) s₀ − ε Σ w s / Σ w. The gradient is taken in the forward pass."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, weights: Tensor, smoothing: float) -> Tensor:
        top = logits.amax(dim=1, keepdim=True)
        shifted = logits - top
        # Dividing by the sum of the weights, and not by the number of POIs, keeps the loss blind to a common shift.
        floor = smoothing / weights.sum(dim=1, keepdim=True)
        loss = -(1 - smoothing) * shifted[:, 0] - floor[:, 0] * torch.linalg.vecdot(weights, shifted)
        errors = shifted.exp_().mul_(weights)
        sums = errors.sum(dim=1, keepdim=True)
        errors.div_(sums).addcmul_(weights, floor, value=-1)
        errors[:, 0] -= 1 - smoothing
        ctx.errors = errors
        return (loss + sums[:, 0].log()).mean()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.errors * (upstream[0] / len(ctx.errors)), None, None
