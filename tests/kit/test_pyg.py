import sys
from dataclasses import replace

import numpy as np
import pytest

from bench.kit import Catalogue, Checkins, ModelError


@pytest.fixture
def checkins():
    """User 0 goes to POIs 0 1 0 1, and user 1 to 2, outside the catalogue, 1, 1. User 2 has only a friend."""
    catalogue = Catalogue(np.array([40.5, 41, np.nan]), np.array([-74, -73.5, np.nan]), np.array([1, 1, 2]), ("a", "b"))
    time, zeros = np.arange(8), np.zeros(8, int)
    return Checkins(
        user=np.array([0, 1, 0, 1, 0, 1, 0, 1]),
        poi=np.array([0, 2, 1, 3, 0, 1, 1, 1]),
        category=zeros,
        time=time,
        local_time=time,
        lat=zeros,
        lon=zeros,
        catalogue=catalogue,
        n_users=3,
        friends=np.array([[0, 2]]),
        openers_are_targets=True,
    )


def edges_of(graph):
    return {
        relation: list(zip(*store.edge_index.tolist(), store.edge_weight.tolist(), strict=True))
        for (_, relation, _), store in graph.edge_items()
    }


def test_the_graph_of_a_small_log(checkins):
    pytest.importorskip("torch_geometric")
    graph = checkins.to_pyg()
    assert graph.validate()
    assert graph.num_nodes_dict == {"user": 3, "poi": 3, "category": 2}
    np.testing.assert_array_equal(graph["poi"].pos, [[40.5, -74], [41, -73.5], [np.nan, np.nan]])
    assert edges_of(graph) == {
        "visits": [(0, 0, 2), (0, 1, 2), (1, 1, 2), (1, 2, 1)],
        "rev_visits": [(0, 0, 2), (1, 0, 2), (1, 1, 2), (2, 1, 1)],
        "leads_to": [(0, 1, 2), (1, 0, 1), (1, 1, 1)],
        "belongs_to": [(0, 1, 1), (1, 1, 1)],
        "rev_belongs_to": [(1, 0, 1), (1, 1, 1)],
        "friend_of": [(0, 2, 1), (2, 0, 1)],
    }


def test_data_without_friends_or_categories_has_those_types_empty(checkins):
    pytest.importorskip("torch_geometric")
    catalogue = replace(checkins.catalogue, category=np.zeros(3, int), category_names=())
    graph = replace(checkins, catalogue=catalogue, friends=checkins.friends[:0]).to_pyg()
    assert graph["category"].num_nodes == 0
    assert {graph[relation].edge_index.shape for relation in ("belongs_to", "rev_belongs_to", "friend_of")} == {(2, 0)}


def test_changing_a_graph_changes_neither_the_log_nor_the_next_graph(checkins):
    pytest.importorskip("torch_geometric")
    checkins.to_pyg()["visits"].edge_weight.zero_()
    assert checkins.to_pyg()["visits"].edge_weight.sum() == checkins.visit_counts.sum() == 7


def test_without_the_library_the_error_names_the_extra(checkins, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_geometric.data", None)
    with pytest.raises(ModelError, match=r"pip install '\.\[graph\]'"):
        checkins.to_pyg()
