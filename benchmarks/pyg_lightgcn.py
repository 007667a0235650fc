"""torch-geometric's LightGCN, trained as its own example trains it, on our batches."""

import torch
from torch_geometric.nn import LightGCN

from bench.kit.pairwise import PairwiseModel
from bench.kit.training import TrainingSettings


class PygSettings(TrainingSettings):
    width: int = 64
    layers: int = 2
    l2: float = 1e-3


class Network(torch.nn.Module):
    def __init__(self, train, settings):
        super().__init__()
        visits = train.visited.tocoo()
        edges = torch.stack([torch.tensor(visits.row), torch.tensor(visits.col) + train.n_users]).long()
        self.edges = torch.cat([edges, edges.flip(0)], dim=1)
        self.gcn = LightGCN(train.n_users + train.n_pois, settings.width, settings.layers)

    def forward(self):
        return self.gcn.get_embedding(self.edges)


class PygLightGcn(PairwiseModel):
    settings: PygSettings
    tasks = ("topk",)

    def build_network(self, train, context):
        return Network(train, self.settings)

    def loss(self, batch):
        pairs = torch.cat([batch[[0, 1]], batch[[0, 2]]], dim=1)
        positive, negative = self.network.gcn(self.network.edges, pairs).chunk(2)
        return self.network.gcn.recommendation_loss(positive, negative, pairs.unique(), self.settings.l2 / 2)
