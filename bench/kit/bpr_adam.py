"""Adam on `bpr_loss` of a plain table, at a cost that follows the batch and not the table.

Adam moves every row in every step, since a row without a gradient still coasts on its moments. Here those steps
are made up for when the row is next read. The result is dense Adam's, up to rounding.
"""

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bench.kit.bpr import chain_entries, split_entry
from bench.kit.simd import add_scaled, array_of, dot, parallel_kernel, prefetch

_FIRST, _SECOND = 0.9, 0.999
"""Adam's β₁ and β₂, the decay rates of the first and second moments."""
_EPS = 1e-8
_AHEAD = 4
"""How many rows ahead to prefetch."""
_COASTING_STEPS = 400
"""After this many steps without a gradient, the first moment has fallen below float64's rounding."""


class BprAdam(torch.optim.Optimizer):
    def __init__(self, table: Tensor, learning_rate: float, l2: float) -> None:
        super().__init__([table], {"lr": learning_rate})
        self._table = table.detach()
        self._l2 = l2
        self._steps = 0
        self._state = (self._table.numpy(), *torch.zeros(2, *table.shape).numpy(), np.zeros(len(table), np.int64))
        """The values, both moments, and the steps that each row has taken."""
        self._factors = table.new_zeros(64, 2).numpy()
        """Each step's rate and ε, with the bias corrections folded in."""

    def step_on(self, batch: Tensor) -> Tensor:
        """Learn from (3, samples) rows. It returns the loss, less its L2 term."""
        table = self._table
        rows = array_of(batch)
        threads = torch.get_num_threads()
        chains = chain_entries(rows, len(table))
        touched = np.flatnonzero(chains[0] >= 0)
        _coast(*self._state, touched, self._factors[: self._steps], threads)
        margins = table.new_empty(batch.shape[1])
        parts = table.new_empty(2, batch.shape[1], table.shape[1]).numpy()
        _compare(table.numpy(), rows, margins.numpy(), parts)
        slopes = array_of(margins.sigmoid() / len(margins))
        decay = self._l2 / len(margins)
        _step(*self._state, touched, *chains, slopes, parts, decay, *self._next_factors(), threads)
        return F.softplus(margins).mean()

    def settle(self) -> None:
        """Bring every row up to date, before anything else reads the table."""
        _coast(*self._state, np.arange(len(self._table)), self._factors[: self._steps], torch.get_num_threads())

    def _next_factors(self) -> np.ndarray:
        if self._steps == len(self._factors):
            self._factors = np.concatenate([self._factors, self._factors])
        self._steps += 1
        correction = (1 - _SECOND**self._steps) ** 0.5
        rate = self.param_groups[0]["lr"] * correction / (1 - _FIRST**self._steps)
        self._factors[self._steps - 1] = rate, _EPS * correction
        return self._factors[self._steps - 1]


@parallel_kernel
def _coast(
    table: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    taken: np.ndarray,
    rows: np.ndarray,
    factors: np.ndarray,
    threads: int,
) -> None:
    """Take the steps that these rows have missed, in which they moved by their moments alone."""
    number = table.dtype.type
    width = table.shape[1]
    for part in numba.prange(threads):
        roots = np.empty(width, table.dtype)
        moves = np.empty(width, table.dtype)
        for at in range(len(rows) * part // threads, len(rows) * (part + 1) // threads):
            row = rows[at]
            soon = rows[min(at + _AHEAD, len(rows) - 1)]
            prefetch(table[soon])
            prefetch(means[soon])
            prefetch(squares[soon])
            missed = len(factors) - taken[row]
            value = table[row]
            mean = means[row]
            square = squares[row]
            if not missed:
                continue
            for column in range(width):
                roots[column] = np.sqrt(square[column])
                moves[column] = 0
            first, second = number(1), number(1)
            for step in range(taken[row], taken[row] + min(missed, _COASTING_STEPS)):
                first, second = first * number(_FIRST), second * number(_SECOND**0.5)
                rate = factors[step, 0] * first
                eps = factors[step, 1]
                for column in range(width):
                    moves[column] += rate / (roots[column] * second + eps)
            first, second = number(_FIRST**missed), number(_SECOND**missed)
            for column in range(width):
                value[column] -= mean[column] * moves[column]
                mean[column] *= first
                square[column] *= second
            taken[row] = len(factors)


@parallel_kernel
def _compare(table: np.ndarray, batch: np.ndarray, margins: np.ndarray, parts: np.ndarray) -> None:
    """Each margin, and its gradients by the user's row and by the negative's."""
    for sample in numba.prange(len(margins)):
        by_user = parts[0, sample]
        by_negative = parts[1, sample]
        user = table[batch[0, sample]]
        positive = table[batch[1, sample]]
        negative = table[batch[2, sample]]
        for column in range(len(user)):
            by_user[column] = negative[column] - positive[column]
            by_negative[column] = user[column]
        margins[sample] = dot(by_user, by_negative)


@parallel_kernel
def _step(
    table: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    taken: np.ndarray,
    rows: np.ndarray,
    latest: np.ndarray,
    earlier: np.ndarray,
    slopes: np.ndarray,
    parts: np.ndarray,
    decay: float,
    rate: float,
    eps: float,
    threads: int,
) -> None:
    """Gather the gradient of each of these rows from the batch, and take one step of Adam on it."""
    number = table.dtype.type
    for part in numba.prange(threads):
        gradient = np.empty(table.shape[1], table.dtype)
        for at in range(len(rows) * part // threads, len(rows) * (part + 1) // threads):
            row = rows[at]
            soon = rows[min(at + _AHEAD, len(rows) - 1)]
            prefetch(table[soon])
            prefetch(means[soon])
            prefetch(squares[soon])
            value = table[row]
            mean = means[row]
            square = squares[row]
            entry = latest[row]
            uses = 0
            role, sample = split_entry(latest[soon])
            prefetch(parts[min(role, 1), sample])
            gradient.fill(0)
            while entry >= 0:
                role, sample = split_entry(entry)
                add_scaled(gradient, -slopes[sample] if role == 1 else slopes[sample], parts[min(role, 1), sample])
                entry = earlier[role, sample]
                uses += 1
            add_scaled(gradient, decay * uses, value)
            for column in range(len(value)):
                mean[column] += number(1 - _FIRST) * (gradient[column] - mean[column])
                square[column] += number(1 - _SECOND) * (gradient[column] * gradient[column] - square[column])
                value[column] -= rate * mean[column] / (np.sqrt(square[column]) + eps)
            taken[row] += 1
