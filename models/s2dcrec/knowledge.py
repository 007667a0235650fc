"""The knowledge graph and the transition graph, from training rows alone."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bench.kit import Checkins
from bench.kit.checkins import DAY_SECONDS, most_frequent
from bench.kit.geo import Grid
from bench.kit.graphs import incidence
from bench.kit.ragged import Ragged

from .settings import S2dcrecSettings

RELATIONS = ("category", "cell", "region", "peak_hour", "peak_weekday")
MAX_HOPS = 3


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    visited: sparse.csr_array
    """(users, POIs), Eq. 1."""
    attributes: sparse.csr_array
    """(POIs, attributes)."""
    relation: np.ndarray
    """Each attribute's one relation, as a position in `RELATIONS`."""
    friends: sparse.csr_array
    """(users, users), symmetric."""
    transitions: sparse.csr_array
    """(POIs, POIs), symmetric: different POIs that someone visited one after the other."""

    def hops(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """P of Eq. 9: steps in the transition graph, `MAX_HOPS` at most."""
        two_steps = self.transitions[source].multiply(self.transitions[target]).sum(axis=1) > 0
        one_step = self.transitions[source, target] > 0
        return np.select([source == target, one_step.ravel(), two_steps.ravel()], [0, 1, 2], MAX_HOPS)


def build_knowledge_graph(train: Checkins, settings: S2dcrecSettings) -> KnowledgeGraph:
    blocks = []
    for lists in _attribute_lists(train, settings):
        distinct, numbered = lists.renumbered()
        blocks.append(incidence(numbered, len(distinct)))
    before, after = train.transitions()
    return KnowledgeGraph(
        visited=train.visited,
        attributes=sparse.csr_array(sparse.hstack(blocks)),
        relation=np.repeat(np.arange(len(RELATIONS)), [block.shape[1] for block in blocks]),
        friends=_undirected(*train.friends[: None if settings.friends else 0].T, train.n_users),
        transitions=_undirected(train.poi[before], train.poi[after], train.n_pois),
    )


def _attribute_lists(train: Checkins, settings: S2dcrecSettings) -> list[Ragged]:
    """For each of `RELATIONS`, every POI's values. A missing field gives no triple."""
    catalogue = train.catalogue
    single_values = []
    for side_km in (settings.cell_km, settings.region_km):
        grid = Grid(catalogue.lat, catalogue.lon, side_km)
        cell = grid.cell(catalogue.lat, catalogue.lon)
        single_values.append(np.where(cell < len(grid), cell, -1))
    hour, weekday = (most_frequent(train.poi, at, train.n_pois + 1, -1)[:-1] for at in (train.hour, train.weekday))
    has_clock_times = np.ptp(train.local_time % DAY_SECONDS) > 0
    single_values += [np.where(has_clock_times, hour, -1), weekday]
    categories = catalogue.category_tags.take(catalogue.category)
    return [categories, *(Ragged.from_padded(values[:, None]) for values in single_values)]


def _undirected(one: np.ndarray, other: np.ndarray, nodes: int) -> sparse.csr_array:
    differ = one != other
    edges = sparse.csr_array((np.ones(differ.sum(), np.float32), (one[differ], other[differ])), (nodes, nodes))
    return (edges + edges.T).sign()
