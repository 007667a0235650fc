"""What a metric is, and what it is computed from."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from bench.errors import InputError
from bench.plugins import blaming

MISS = 0
"""The stored rank of a target that no list holds. Other ranks count from 1."""


@dataclass(frozen=True, eq=False)
class Ranks:
    """Where a model ranked each target. In `next` a query has one target, and in `topk` it may have several."""

    rank: np.ndarray
    """For each target, its rank from 1. It is infinite for a miss, and for a target past the cut-off."""
    query: np.ndarray
    """For each target, its query. They ascend from 0 without a gap."""
    cutoff: float = math.inf
    """The K of a metric's name, such as 10 for `ndcg@10`."""

    @classmethod
    def of(cls, stored: np.ndarray, query: np.ndarray) -> Ranks:
        """From ranks in which `MISS` stands for a miss."""
        return cls(np.where(stored == MISS, np.inf, stored), query)

    def within(self, cutoff: float) -> Ranks:
        return Ranks(np.where(self.rank <= cutoff, self.rank, np.inf), self.query, cutoff)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each query, the sum of these values over its targets."""
        return np.bincount(self.query, values)

    @cached_property
    def targets(self) -> np.ndarray:
        """For each query, its number of targets."""
        return np.bincount(self.query)

    @cached_property
    def hits(self) -> np.ndarray:
        """For each query, how many of its targets are ranked within the cut-off."""
        return self.total(np.isfinite(self.rank))

    @cached_property
    def best(self) -> np.ndarray:
        """For each query, the best rank of any of its targets."""
        return np.minimum.reduceat(self.rank, np.cumsum(self.targets) - self.targets)


@dataclass(frozen=True, kw_only=True)
class BaseMetric:
    name: str
    title: str = ""
    """Its name as a paper prints it. By default it is `name`."""
    lower_is_better: bool = False
    digits: int = 4
    explanation: str = ""
    """A sentence for the legend of a table that shows it."""


@dataclass(frozen=True)
class Metric(BaseMetric):
    """A mean over queries of a function of the ranks. It takes any cut-off, as in `name@10`.

    This is the share of targets that are ranked within the cut-off:

        RECALL = Metric(lambda ranks: ranks.hits / ranks.targets, name="recall", needs_cutoff=True)
    """

    per_query: Callable[[Ranks], np.ndarray]
    """It gives one value for each query. NaN leaves a query out."""
    _: KW_ONLY
    needs_cutoff: bool = False
    cutoff: float = math.inf

    def at(self, cutoff: int) -> Metric:
        return replace(self, name=f"{self.name}@{cutoff}", title=f"{self.title or self.name}@{cutoff}", cutoff=cutoff)

    def values(self, ranks: Ranks) -> np.ndarray:
        """One for each query."""
        with blaming(f"The metric {self.name}"):
            values = np.asarray(self.per_query(ranks.within(self.cutoff)), float)
        if values.shape != ranks.targets.shape:
            raise InputError(
                f"The metric {self.name} must give one value for each of {len(ranks.targets):,} queries, "
                f"but it gave the shape {values.shape}."
            )
        if np.isinf(values).any():
            raise InputError(f"The metric {self.name} gave an infinite value. A miss has an infinite rank.")
        return values

    def mean(self, ranks: Ranks) -> float:
        values = self.values(ranks)
        if np.isnan(values).all():
            raise InputError(f"The metric {self.name} gave NaN for every query.")
        return float(np.nanmean(values))


def best_ranks(reachable: np.ndarray, query: np.ndarray) -> np.ndarray:
    """The ranks that a perfect model would get, which give the ceiling of each metric."""
    ranks = np.full(len(query), MISS)
    ranks[reachable] = np.arange(reachable.sum()) - np.searchsorted(query[reachable], query[reachable]) + 1
    return ranks
