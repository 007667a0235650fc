"""Comparing models over several datasets by their ranks, after Demšar (JMLR 2006).

Friedman's and Nemenyi's statistics are referred to random permutations of each dataset's ranks. Their usual tables
are approximations that need more datasets than a paper usually has.
"""

from dataclasses import dataclass

import numpy as np

PERMUTATIONS = 10_000
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class RankTest:
    ranks: np.ndarray
    """(datasets, models) from 1. Equal values share the mean of their ranks."""
    p: float
    """Friedman's test of whether any model tends to rank above another."""
    pair_p: np.ndarray
    """(models, models) Nemenyi's test of two mean ranks, which allows for all pairs."""

    @property
    def mean_ranks(self) -> np.ndarray:
        return self.ranks.mean(axis=0)


def compare_ranks(values: np.ndarray) -> RankTest:
    """`values` is (datasets, models), and higher is better."""
    better = (values[:, None, :] > values[:, :, None]).sum(axis=2)
    equal = (values[:, None, :] == values[:, :, None]).sum(axis=2)
    ranks = better + (equal + 1) / 2
    means = ranks.mean(axis=0)
    # The seed is fixed, so that a table never changes unless its results do.
    rng = np.random.default_rng(0)
    by_chance = sum(rng.permuted(np.tile(row, (PERMUTATIONS, 1)), axis=1) for row in ranks) / len(ranks)
    return RankTest(
        ranks=ranks,
        p=float(_share_at_least(np.square(by_chance).sum(axis=1), np.square(means).sum())),
        pair_p=_share_at_least(np.ptp(by_chance, axis=1), np.abs(means[:, None] - means)),
    )


def _share_at_least(by_chance: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The observed order counts as one of the permutations, so it is never zero."""
    as_large = len(by_chance) - np.searchsorted(np.sort(by_chance), observed - _ROUNDING)
    return (1 + as_large) / (len(by_chance) + 1)
