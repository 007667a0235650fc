"""S²DCRec's three views, their fusion and its objective."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bench.kit.bpr import bpr_loss
from bench.kit.knowledge import RELATIONS
from bench.kit.layers import rows_of, xavier_table
from bench.kit.propagation import LightPropagation

from .contrast import Contrast
from .graph_trans import GraphTrans
from .knowledge import KnowledgeGraph
from .lrc_gnn import LrcGnn
from .settings import S2dcrecSettings


@dataclass(frozen=True)
class Views:
    """The (users + POIs, width) vectors of each view. `spatio_temporal` has rows for the POIs only."""

    collaborative: Tensor
    spatio_temporal: Tensor
    local: Tensor
    semantic: Tensor
    fused: Tensor


class Network(nn.Module):
    relation_of: Tensor

    def __init__(self, graph: KnowledgeGraph, settings: S2dcrecSettings) -> None:
        super().__init__()
        self.settings = settings
        self.n_users, self.n_pois = graph.visited.shape
        self.nodes = xavier_table(self.n_users, self.n_pois, width=settings.width)
        self.attributes = xavier_table(len(graph.relation), width=settings.width)
        self.relations = xavier_table(2 * len(RELATIONS) + 1, width=settings.width)
        """A vector for each relation, then for each one's inverse, then for friendship."""
        self.register_buffer("relation_of", torch.tensor(graph.relation), persistent=False)
        self.fusion = nn.Parameter(torch.zeros(2))
        """Logits of the semantic share for users and for POIs: α and β of Eq. 25."""
        self.lightgcn = LightPropagation(graph.visited, settings.layers)
        self.graph_trans = GraphTrans(graph, settings)
        self.lrc_gnn = LrcGnn(graph, settings)
        self.micro = Contrast(settings, both_ways=False)
        self.macro = Contrast(settings, both_ways=True)

    def rewire(self) -> None:
        """Search for each POI's neighbours again, with the present embeddings."""
        pois = self.nodes[self.n_users :]
        self.graph_trans.rewire(self.lrc_gnn.describe_pois(pois, self._relation_vectors()), pois)

    def views(self) -> Views:
        """Encode the embeddings in each view, and fuse them. An encoder that is switched off is the identity."""
        settings = self.settings
        users, pois = self.nodes.split([self.n_users, self.n_pois])
        has_local = settings.spatio_temporal_channel
        has_semantic = settings.semantic_channel
        collaborative = self.lightgcn(self.nodes) if has_local and settings.lightgcn else self.nodes
        spatio_temporal = self.graph_trans(pois) if has_local and settings.graph_trans else pois
        local = collaborative + nn.functional.pad(spatio_temporal, (0, 0, self.n_users, 0))
        semantic = self.nodes
        if has_semantic and settings.lrc_gnn:
            semantic = self.lrc_gnn(users, pois, self.attributes, self._relation_vectors())
        if has_local and has_semantic:
            fuse_user, fuse_item = self.fusion.sigmoid()
            share = torch.cat([fuse_user.expand(self.n_users, 1), fuse_item.expand(self.n_pois, 1)])
            fused = torch.lerp(local, semantic, share)  # Eq. 25
        else:
            fused = local if has_local else semantic
        return Views(collaborative, spatio_temporal, local, semantic, fused)

    def forward(self) -> Tensor:
        return self.views().fused

    def loss(self, batch: Tensor, user_pool: Tensor, poi_pool: Tensor) -> Tensor:
        """Eq. 28 without its L2 term, which the optimiser applies."""
        views = self.views()
        bpr_weight, micro_weight, macro_weight = self.settings.loss_weights()
        loss = bpr_weight * bpr_loss(views.fused, batch) * (batch.shape[1] if self.settings.sum_bpr else 1)
        poi_rows = poi_pool + self.n_users
        if micro_weight:
            pair = rows_of(views.spatio_temporal, poi_pool), rows_of(views.collaborative, poi_rows)
            loss = loss + micro_weight * self.micro(*pair)  # Eq. 18
        if macro_weight:
            for pool in (poi_rows, user_pool):  # Eq. 22–24
                loss = loss + macro_weight * self.macro(rows_of(views.semantic, pool), rows_of(views.local, pool))
        return loss

    def _relation_vectors(self) -> tuple[Tensor, ...]:
        forward = self.relation_of
        inverse = self.relation_of + len(RELATIONS)
        return rows_of(self.relations, forward), rows_of(self.relations, inverse), self.relations[-1]
