"""The one verdict on a table: which of its rows are worse than which.

It is a model confidence set (Hansen, Lunde and Nason, Econometrica 2011), with the range statistic and with sign flips
of users in place of a bootstrap. Rows leave from the bottom up. At each step, the lowest row that is left is compared
with each row above it, against the largest t that chance gives among all pairs of the rows that are left. That allows
for the order having been read off the test data. Once a step finds no difference at all, no later step does.

A row far below the others leaves at once, so it changes no verdict on them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.stats.users import FLIPS, LEVEL, UserSums, flipped_sums, users_parts

_NO_DIFFERENCE = 1e-12
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class PairTests:
    """Both arrays are (rows, rows) and symmetric."""

    p: np.ndarray
    """Adjusted for the whole table."""
    least_gap: np.ndarray
    """How large each pair's gap has to be to count as significant."""


def compare_all(user_sums: Sequence[UserSums]) -> PairTests:
    """Test every pair of these rows, which come best first."""
    parts, count = users_parts(user_sums), len(user_sums)
    totals, flipped = parts.sum(axis=0), flipped_sums(parts)
    p, scale = np.zeros((count, count)), np.zeros((count, count))
    step_p, critical_t = np.zeros(count), np.zeros(count)
    largest_by_chance = np.zeros(FLIPS)
    largest_t = 0.0
    # The set of each step is the one before it less a row, so their maxima are built up from the top.
    for row in range(1, count):
        scale[:row, row] = np.linalg.norm(parts[:, :row] - parts[:, [row]], axis=0)
        divisor = np.where(scale[:row, row] > _NO_DIFFERENCE, scale[:row, row], np.inf)
        t = np.abs(totals[:row] - totals[row]) / divisor
        by_chance = np.abs(flipped[:, :row] - flipped[:, [row]]) / divisor
        largest_by_chance = np.maximum(largest_by_chance, by_chance.max(axis=1))
        largest_t = max(largest_t, t.max())
        ordered = np.sort(largest_by_chance)
        p[:row, row] = _share_at_least(ordered, t)
        step_p[row] = _share_at_least(ordered, np.array(largest_t))
        critical_t[row] = ordered[-int(LEVEL * FLIPS)]
    for row in range(1, count):
        earlier_steps = slice(row + 1, None)
        p[:row, row] = np.maximum(p[:row, row], step_p[earlier_steps].max(initial=0))
        stopped_at = critical_t[earlier_steps][step_p[earlier_steps] >= LEVEL]
        scale[:row, row] *= stopped_at.max(initial=critical_t[row])
    return PairTests(p + p.T + np.eye(count), scale + scale.T)


def _share_at_least(ordered: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The observed signs count as one of the flips, so it is never zero."""
    as_large = len(ordered) - np.searchsorted(ordered, t - _ROUNDING)
    return (1 + as_large) / (len(ordered) + 1)
