"""A GRU over the user's latest check-ins, with its own Dataset, DataLoader and training loop."""

import copy
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from bench.kit import Checkins, Context, Model, Queries, Settings
from bench.kit.queries import training_queries


class GruSettings(Settings):
    width: int = 48
    window: int = 5
    dropout: float = 0.3
    learning_rate: float = 0.01
    batch_size: int = 256
    epochs: int = 6
    patience: int = 2


class Gru(nn.Module):
    def __init__(self, n_users: int, n_pois: int, width: int, dropout: float) -> None:
        super().__init__()
        self.users = nn.Embedding(n_users + 1, width)
        nn.init.normal_(self.users.weight, std=0.1)
        self.pois = nn.Embedding(n_pois + 1, width, padding_idx=n_pois)
        self.gru = nn.GRU(width, width, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(2 * width, n_pois)

    def forward(self, user: Tensor, pois: Tensor) -> Tensor:
        states, _ = self.gru(self.pois(pois))  # (queries, window, width)
        return self.output(self.dropout(torch.cat([states[:, -1], self.users(user)], dim=1)))


def encode(queries: Queries, window: int) -> tuple[Tensor, Tensor]:
    """The (queries,) users, and their (queries, window) latest POIs, padded on the left."""
    history = queries.history(limit=window)
    pois = np.full((len(queries), window), queries.log.n_pois)
    is_filled = np.arange(window) >= window - history.lengths[:, None]
    pois[is_filled] = queries.log.poi[history.values]
    return torch.tensor(queries.known_user), torch.tensor(pois)


class NextPoiDataset(Dataset):
    def __init__(self, train: Checkins, window: int) -> None:
        queries, targets = training_queries(train)
        self.users, self.pois = encode(queries, window)
        self.targets = torch.tensor(targets)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, Tensor]:
        return self.users[index], self.pois[index], self.targets[index]


class GruPort(Model):
    settings: GruSettings
    title = "GRU"
    tasks = ("next",)

    def fit(self, train: Checkins, context: Context) -> None:
        settings = self.settings
        self.device = context.device
        self.network = Gru(train.n_users, train.n_pois, settings.width, settings.dropout).to(self.device)
        loader = DataLoader(NextPoiDataset(train, settings.window), settings.batch_size, shuffle=True)
        optimizer = torch.optim.Adam(self.network.parameters(), settings.learning_rate)

        best_metric = -math.inf
        for epoch in range(1, settings.epochs + 1):
            context.progress((epoch - 1) / settings.epochs, f"epoch {epoch}")
            with context.epoch():
                loss = self.train_epoch(loader, optimizer)
            context.log(loss=loss)

            metric = context.validate()
            if metric > best_metric:
                best_metric = metric
                best_epoch = epoch
                best_weights = copy.deepcopy(self.network.state_dict())
            elif epoch - best_epoch >= settings.patience:
                break
        self.network.load_state_dict(best_weights)
        context.best_epoch = best_epoch

    def train_epoch(self, loader: DataLoader, optimizer: torch.optim.Optimizer) -> float:
        self.network.train()
        losses = []
        for batch in loader:
            user, pois, target = (tensor.to(self.device) for tensor in batch)
            loss = F.cross_entropy(self.network(user, pois), target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return sum(losses) / len(losses)

    def score(self, queries: Queries) -> Tensor:
        self.network.eval()
        user, pois = encode(queries, self.settings.window)
        return self.network(user.to(self.device), pois.to(self.device))

    def count_parameters(self) -> int:
        return sum(weights.numel() for weights in self.network.parameters())
