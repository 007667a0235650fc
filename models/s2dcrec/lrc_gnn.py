"""LRC-GNN, the semantic encoder (Eq. 12, 13, 19)."""

import torch
from torch import Tensor, nn

from bench.kit.attention import attend, mean_of
from bench.kit.graphs import Lists, SparseMatrix, normalise_rows
from bench.kit.layers import unit_rows

from .knowledge import KnowledgeGraph
from .settings import S2dcrecSettings


class LrcGnn(nn.Module):
    """Relation-aware attention between POIs and attributes. Users take the mean of their POIs and friends."""

    def __init__(self, graph: KnowledgeGraph, settings: S2dcrecSettings) -> None:
        super().__init__()
        self.settings = settings
        self.attributes_of = Lists.of(graph.attributes)
        self.pois_of = Lists.of(graph.attributes.T)
        self.mean_visited = SparseMatrix(normalise_rows(graph.visited))
        self.mean_friends = SparseMatrix(normalise_rows(graph.friends))
        self.query = nn.Parameter(nn.init.xavier_uniform_(torch.empty(settings.width, settings.width)))
        self.key = nn.Parameter(nn.init.xavier_uniform_(torch.empty(settings.width, 2 * settings.width)))

    def forward(self, users: Tensor, pois: Tensor, attributes: Tensor, relations: tuple[Tensor, ...]) -> Tensor:
        """The (users + POIs, width) semantic view z^g.

        `relations` holds each attribute's relation vector r, each one's inverse r, and the r of friendship.
        """
        relation, inverse, friendship = relations
        bilinear = self.query.T @ self.key  # (W_q h) · (W_k x) = h · (bilinear x)
        user_total = users
        poi_total = pois
        for _ in range(self.settings.semantic_layers):
            # An attribute has one relation, so its key and message are the same for all its POIs.
            keys = torch.cat([attributes, relation], dim=1) @ bilinear.T
            to_pois = attend(pois[:, None], self.attributes_of, keys, relation * attributes)[:, 0]
            # Towards an attribute, r cancels in the softmax and factors out of the sum.
            asking = attributes @ bilinear[:, : self.settings.width]
            to_attributes = inverse * attend(asking[:, None], self.pois_of, pois)[:, 0]
            users = self.mean_visited(pois) + friendship * self.mean_friends(users)  # Eq. 12
            if self.settings.normalise_layers:
                users, pois, attributes = map(unit_rows, (users, to_pois, to_attributes))
            else:
                pois = to_pois / _sizes(self.attributes_of)
                attributes = to_attributes / _sizes(self.pois_of)
            user_total = user_total + users
            poi_total = poi_total + pois
        return torch.cat([user_total, poi_total])  # Eq. 19

    @torch.no_grad()
    def describe_pois(self, pois: Tensor, relations: tuple[Tensor, ...]) -> Tensor:
        """Two rounds of Eq. 2–3, whose result decides which POIs are neighbours."""
        relation, inverse, _ = relations
        attributes = inverse * mean_of(self.pois_of, pois)
        return mean_of(self.attributes_of, relation * attributes)


def _sizes(lists: Lists) -> Tensor:
    return lists.offsets.diff().clamp(min=1)[:, None]
