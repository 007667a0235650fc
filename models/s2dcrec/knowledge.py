"""S²DCRec's graphs, from training rows alone."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bench.kit import Checkins
from bench.kit.exhibits import Facts
from bench.kit.graphs import undirected
from bench.kit.knowledge import poi_attributes
from bench.kit.memo import once_per_log

from .settings import S2dcrecSettings


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    visited: sparse.csr_array
    """The (users, POIs) interaction matrix of Eq. 1."""
    attributes: sparse.csr_array
    """The (POIs, attributes) matrix that has 1 where a POI has an attribute."""
    relation: np.ndarray
    """Each attribute's one relation, as a position in `RELATIONS`."""
    friends: sparse.csr_array
    """The symmetric (users, users) matrix of friendships."""
    transitions: sparse.csr_array
    """The symmetric (POIs, POIs) matrix of different POIs that someone visited one after the other."""

    def facts(self) -> Facts:
        users, pois = self.visited.shape
        relations = len(np.unique(self.relation))
        if self.friends.nnz:
            relations += 1
        rows = {
            "collaborative": {"users": users, "POIs": pois, "edges": self.visited.nnz, "relations": 1},
            "spatio-temporal": {"POIs": pois, "edges": self.transitions.nnz // 2, "relations": 1},
            "semantic": {"users": users, "POIs": pois, "attributes": len(self.relation)}
            | {"edges": self.attributes.nnz + self.friends.nnz // 2, "relations": relations},
        }
        return Facts("The graph of each view, without inverse edges", rows)


def build_knowledge_graph(train: Checkins, settings: S2dcrecSettings) -> KnowledgeGraph:
    return _graph(train, settings.cell_km, settings.region_km, settings.friends)


@once_per_log
def _graph(train: Checkins, cell_km: float, region_km: float, with_friends: bool) -> KnowledgeGraph:
    attributes = poi_attributes(train, cell_km, region_km)
    before, after = train.transitions()
    friends = train.friends if with_friends else train.friends[:0]
    return KnowledgeGraph(
        visited=train.visited,
        attributes=attributes.triples,
        relation=attributes.relation,
        friends=undirected(friends[:, 0], friends[:, 1], train.n_users),
        transitions=undirected(train.poi[before], train.poi[after], train.n_pois),
    )
