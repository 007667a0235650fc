"""The three levels over one log, and the part of them that a batch of queries can see."""

from dataclasses import dataclass

import numpy as np

from bench.kit.ragged import Ragged
from bench.kit.sessions import Sessions

from .clusters import Clusters
from .regions import link_regions
from .settings import HglSettings

_MAX_REGION_CHECKINS = 100
"""A tracker or a bot can stay in one region for thousands of check-ins, and every query would pool them all."""


@dataclass(frozen=True)
class Level:
    """The regions, or the clusters, that a batch needs."""

    children: Ragged
    """For each node, positions in the level below."""
    neighbours: Ragged
    """For each query, positions in this level: its own node, then that node's neighbours."""


@dataclass(frozen=True)
class Subgraph:
    """The part of the hierarchy that a batch of queries can see."""

    rows: np.ndarray
    """The rows of the log that the batch needs."""
    last: np.ndarray
    """Each query's last check-in, as a position in `rows`."""
    levels: list[Level]


class Hierarchy:
    """A query is named by its last check-in. It sees its region up to there, and regions closed by then."""

    def __init__(self, regions: Sessions, clusters: Clusters | None, settings: HglSettings) -> None:
        self.regions = regions
        self.clusters = clusters
        self.settings = settings
        self.neighbourhoods = link_regions(regions, settings)
        if clusters is not None:
            self._cluster_of = clusters.assign(regions, np.arange(len(regions.log)))
            by_cluster = Ragged.from_groups(self._cluster_of[regions.whole], len(clusters))
            self._children = Ragged(by_cluster.offsets, regions.whole[by_cluster.values])
            self._closing_keys = self._key(by_cluster.owner, regions.closes_at[by_cluster.values])

    def subgraph(self, last: np.ndarray) -> Subgraph:
        if not self.settings.hierarchy:
            return Subgraph(last, np.arange(len(last)), [])
        nearby = self.neighbourhoods.of(last)
        top = [] if self.clusters is None else [self._global_level(last, self.clusters)]
        wanted = np.concatenate([nearby.values, *(level.children.values for level in top)])
        regions, position = np.unique(wanted, return_inverse=True)
        of_neighbours, of_children = np.split(position, [len(nearby.values)])
        rows, members = self.regions.members(regions, _MAX_REGION_CHECKINS).renumbered()
        levels = [Level(members, Ragged(nearby.offsets, of_neighbours))]
        levels += [Level(Ragged(level.children.offsets, of_children), level.neighbours) for level in top]
        return Subgraph(rows, np.searchsorted(rows, last), levels)

    def _global_level(self, last: np.ndarray, clusters: Clusters) -> Level:
        """Each query's own cluster, which also holds its open region; then the distinct states of the others."""
        own = self._cluster_of[last]
        others = clusters.neighbours[own]
        # A cluster's state is the end of its closed regions in `_children`.
        own_ends = np.searchsorted(self._closing_keys, self._key(own, last), side="right")
        ends = np.searchsorted(self._closing_keys, self._key(others, last[:, None]), side="right")
        has_children = (others >= 0) & (ends > self._children.offsets[others])
        states, first, state = np.unique(ends[has_children], return_index=True, return_inverse=True)

        cluster = np.concatenate([own, others[has_children][first]])
        stops = np.concatenate([own_ends, states])
        starts = np.maximum(self._children.offsets[cluster], stops - self.settings.cluster_children)
        closed = Ragged.from_slices(self._children.values, starts, stops)
        children = np.insert(closed.values, closed.offsets[: len(last)], last)
        lengths = closed.lengths + (np.arange(len(cluster)) < len(last))

        neighbours = np.full(others.shape, -1)
        neighbours[has_children] = len(last) + state
        padded = np.column_stack([np.arange(len(last)), neighbours])
        return Level(Ragged.from_lengths(lengths, children), Ragged.from_padded(padded))

    def _key(self, cluster: np.ndarray, row: np.ndarray) -> np.ndarray:
        return cluster * (len(self.regions.log) + 1) + row
