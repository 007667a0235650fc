"""Check-ins as a torch-geometric graph. Models reach it through `Checkins.to_pyg`, which describes the graph."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy import sparse

from bench.errors import ModelError
from bench.kit.checkins import Checkins

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


def hetero_graph(checkins: Checkins) -> HeteroData:
    """A new graph on the CPU, which shares no memory with the check-ins."""
    try:
        from torch_geometric.data import HeteroData
    except ImportError as error:
        raise ModelError(
            "it needs torch-geometric, from the extra `graph`. In poimark's folder, run: pip install '.[graph]'"
        ) from error

    graph = HeteroData()
    catalogue = checkins.catalogue
    graph["user"].num_nodes = checkins.n_users
    graph["poi"].num_nodes = checkins.n_pois
    graph["category"].num_nodes = checkins.n_categories
    graph["poi"].pos = torch.tensor(np.column_stack([catalogue.lat, catalogue.lon]), dtype=torch.float32)

    for edge_type, matrix in _weighted_edges(checkins).items():
        edges = sparse.csr_array(matrix).sorted_indices().tocoo()
        graph[edge_type].edge_index = torch.tensor(np.stack([edges.row, edges.col]), dtype=torch.int64)
        graph[edge_type].edge_weight = torch.tensor(edges.data, dtype=torch.float32)
    return graph


def _weighted_edges(checkins: Checkins) -> dict[tuple[str, str, str], sparse.sparray]:
    """A (sources, destinations) matrix of weights for each type of edge."""
    n_users = checkins.n_users
    n_pois = checkins.n_pois
    n_categories = checkins.n_categories
    before, after = checkins.transitions()
    category = checkins.catalogue.category
    categorised = np.flatnonzero(category < n_categories)
    membership = _count_pairs(categorised, category[categorised], (n_pois, n_categories))
    friends = _count_pairs(checkins.friends[:, 0], checkins.friends[:, 1], (n_users, n_users))
    return {
        ("user", "visits", "poi"): checkins.visit_counts,
        ("poi", "rev_visits", "user"): checkins.visit_counts.T,
        ("poi", "leads_to", "poi"): _count_pairs(checkins.poi[before], checkins.poi[after], (n_pois, n_pois)),
        ("poi", "belongs_to", "category"): membership,
        ("category", "rev_belongs_to", "poi"): membership.T,
        ("user", "friend_of", "user"): (friends + friends.T).sign(),
    }


def _count_pairs(source: np.ndarray, destination: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(source), np.float32), (source, destination)), shape=shape)
