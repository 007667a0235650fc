"""Spatio-temporal and semantic channels, aligned by contrastive learning.

Paper: "Spatio-Temporal and Semantic Dual-Channel Contrastive Alignment for POI Recommendation". Equation
numbers are the paper's. All views start from one vector e for each user, POI and attribute.

    z^c = LightGCN on visits                                     Eq. 6, 7, 14
    z^s = GraphTrans on each POI's most similar POIs             Eq. 2–5, 8–11, 15
    z^g = LRC-GNN on the knowledge graph                         Eq. 12, 13, 19
    z_u = α z^g + (1 − α) z^c,  z_i = β z^g + (1 − β)(z^c + z^s),  s(u, i) = z_u · z_i     Eq. 25–26
    L = γ₁ L_BPR + γ₂ L_micro(z^s, z^c) + γ₃ L_macro(z^g, z^c + z^s) + λ‖Θ‖²             Eq. 27–28

Where the paper is silent or contradicts itself, both presets read it so:

- A POI's attributes are its categories, its 500 m and 4 km squares, and its commonest hour and weekday.
- Eq. 5 keeps 10 neighbours, the POI itself first, with negative cosines at zero. Searching again between
  epochs stands in for the random walk, which `walk_steps` turns on.
- Eq. 9's distance is the hop count among consecutive visits, 3 at most. Attention has 4 heads and a
  residual connection, and Eq. 11 is the message function that Eq. 10 leaves open.
- Eq. 12 adds the mean of friends. Each LRC-GNN layer is scaled to unit length, or its messages would vanish.
- α and β of Eq. 25 are learned, and are not the loss weights of the same names. Eq. 27 is a mean.
- Each step contrasts a uniform pool of users and one of POIs.

Departures from the paper, in the `default` preset, all chosen on validation data:

- The loss is L_BPR + β(α L_micro + (1 − α) L_macro), the form that the paper's Table 7 implies, with less
  contrast and a higher temperature. The published γ learns far more slowly.
- GraphTrans's attention output is scaled down, since it otherwise outgrows LightGCN's.
- λ applies to embeddings only. On all weights it drives the attention matrices to zero.
- Pools are smaller, and neighbours are searched less often.
"""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries
from bench.kit.exhibits import Embeddings, Exhibit
from bench.kit.model import join_notes
from bench.kit.pairwise import PairwiseModel
from bench.kit.training import decay_groups

from .knowledge import build_knowledge_graph
from .network import Network
from .settings import S2dcrecSettings


class S2dcrec(PairwiseModel):
    settings: S2dcrecSettings
    network: Network
    title = "S²DCRec"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 70
    ablations: ClassVar = {
        "w/o S": {"spatio_temporal_channel": False},
        "w/o Sem": {"semantic_channel": False},
        "w/o C": {"contrast": False},
        "w/o LightGCN": {"lightgcn": False},
        "w/o LRC-GNN": {"lrc_gnn": False},
        "w/o GraphTrans": {"graph_trans": False},
    }
    sweeps: ClassVar = {
        "alpha": {"objective": ["alpha_beta"], "alpha": [0, 0.2, 0.4, 0.6, 0.8, 1]},
        "beta": {"objective": ["alpha_beta"], "beta": [0.001, 0.01, 0.1, 1]},
        "k": {"semantic_layers": [1, 2, 3, 4]},
        "k-prime": {"layers": [1, 2, 3, 4]},
        "gamma": {"objective": ["gamma"], "gamma_bpr": [0.2, 0.4, 0.6, 0.8], "gamma_micro": [0.1, 0.3, 0.5, 0.7]},
        "tau": {"temperature": [0.05, 0.07, 0.1]},
        "d": {"width": [32, 64, 128]},
    }

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return Network(build_knowledge_graph(train, self.settings), self.settings)

    def make_optimizer(self) -> torch.optim.Optimizer:
        network = self.network
        settings = self.settings
        penalised = [network.nodes, network.attributes, network.relations]
        if settings.l2_on_all:
            penalised = [weights for weights in network.parameters() if weights is not network.fusion]
        # Adam's weight decay of 2λ is the gradient of λ‖Θ‖².
        return settings.optimizer_for(decay_groups(network, penalised, 2 * settings.l2))

    def batches(self, epoch: int) -> Sequence[Tensor]:
        settings = self.settings
        uses_neighbours = settings.spatio_temporal_channel and settings.graph_trans
        if epoch == 0 or (uses_neighbours and epoch % settings.rebuild_every == 0):
            self.network.rewire()
        return super().batches(epoch)

    def loss(self, batch: Tensor) -> Tensor:
        sizes = (self.network.n_users, self.network.n_pois)
        pools = (torch.randperm(size, device=batch.device)[: self.settings.pool_size] for size in sizes)
        return self.network.loss(batch, *pools)

    def exhibits(self, train: Checkins, query: Queries) -> Sequence[Exhibit]:
        views = self.network.views()
        users = train.n_users
        channels = {
            "collaborative": views.collaborative[users:],
            "spatio-temporal": views.spatio_temporal,
            "semantic": views.semantic[users:],
            "fused": views.fused[users:],
        }
        vectors = {name: each.detach().cpu().numpy() for name, each in channels.items()}
        return build_knowledge_graph(train, self.settings).facts(), Embeddings("POI embeddings by channel", vectors)

    def note(self) -> str:
        settings = self.settings
        return join_notes(
            {
                "our reading of the paper": True,
                "α/β loss weights": settings.objective != "gamma",
                "scaled attention": settings.attention_scale != 1,
                "L2 on embeddings only": not settings.l2_on_all,
            }
        )
