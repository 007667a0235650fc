"""A torch-geometric GNN over visits, transitions, categories and friendships, trained with BPR."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import HeteroConv, SimpleConv

from bench.kit import Checkins, Context
from bench.kit.pairwise import PairwiseModel
from bench.kit.training import DecaySettings


class GnnSettings(DecaySettings):
    width: int = 32
    layers: int = 2
    learning_rate: float = 0.02
    weight_decay: float = 0.1
    epochs: int = 30
    validate_every: int = 3
    patience: int = 3


class Gnn(nn.Module):
    def __init__(self, graph: HeteroData, width: int, layers: int) -> None:
        super().__init__()
        self.graph = graph
        self.embeddings = nn.ParameterDict(
            {kind: nn.Parameter(0.1 * torch.randn(graph[kind].num_nodes, width)) for kind in graph.node_types}
        )
        self.convolutions = nn.ModuleList(
            HeteroConv({edge_type: SimpleConv(aggr="mean") for edge_type in graph.edge_types}, aggr="mean")
            for _ in range(layers)
        )

    def forward(self) -> Tensor:
        states = dict(self.embeddings)
        for convolution in self.convolutions:
            messages = convolution(states, self.graph.edge_index_dict)
            states = {kind: states[kind] + messages[kind] for kind in states}
        return torch.cat([states["user"], states["poi"]])  # (n_users + n_pois, width)


class HeteroGnn(PairwiseModel):
    settings: GnnSettings
    title = "HeteroGNN"
    tasks = ("topk", "ctr")

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        graph = train.to_pyg().to(context.device)
        return Gnn(graph, self.settings.width, self.settings.layers)

    def loss(self, batch: Tensor) -> Tensor:
        user, visited, unvisited = F.embedding(batch, self.network())  # (batch_size, width) each
        margin = (user * (visited - unvisited)).sum(dim=1)
        return -F.logsigmoid(margin).mean()
