"""Haunt."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries
from bench.kit.ragged import Ragged
from bench.kit.training import NeuralModel

from .candidates import Scout
from .network import Network
from .samples import make_samples
from .settings import HauntSettings


class Haunt(NeuralModel):
    settings: HauntSettings
    network: nn.ModuleList
    tasks = ("next", "topk", "ctr")
    cost = 60

    def build(self, train: Checkins, context: Context) -> nn.Module:
        settings, self._rng, self._returns = self.settings, context.rng, context.task == "next"
        self._scout = Scout(train, settings, context.task)
        self._samples = make_samples(train, self._scout, settings, context)
        return nn.ModuleList(Network(train, settings, self._returns) for _ in range(settings.members))

    def make_optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        return torch.optim.AdamW(
            self.network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        count = len(self._samples.haunt)
        size = self.settings.batch_size if self._returns else self.settings.batch_size // 4 + 1
        return np.array_split(self._rng.permutation(count), count // size + 1)

    def loss(self, batch: np.ndarray) -> Tensor:
        samples = self._samples.take(batch)
        returned = (samples.haunts.pois.offsets[:-1] + samples.haunt)[samples.haunt >= 0]
        starts = samples.elsewhere.pois.offsets[:-1]
        found = Ragged.from_slices(np.arange(len(samples.elsewhere.weight)), starts, starts + samples.targets)
        total = 0
        for network in self.network:
            back, away = network(samples.queries, samples.situation, samples.haunts, samples.elsewhere)
            total -= back[returned].sum() + away[found.values] @ torch.from_numpy(
                samples.targets[found.owner] ** -0.5
            ).to(away)
        return total / len(batch)

    def score(self, queries: Queries) -> np.ndarray:
        size = (1 << 19) // queries.log.n_pois + 1
        return np.concatenate([self._score(queries[at : at + size]) for at in range(0, len(queries), size)])

    def _score(self, queries: Queries) -> np.ndarray:
        haunts, situation = self._scout.haunts(queries)
        count = self.settings.shortlist * (1 if self._returns else 16)
        elsewhere, chances = self._scout.elsewhere(queries, haunts.pois, count)
        outputs = [network(queries, situation, haunts, elsewhere) for network in self.network]
        back, away = (torch.stack(each).mean(dim=0).exp().cpu().numpy() for each in zip(*outputs, strict=True))
        owner, pois = elsewhere.pois.owner, elsewhere.pois.values
        covered = np.bincount(owner, chances[owner, pois], len(queries))
        chances *= np.bincount(owner, away, len(queries)).astype(np.float32)[:, None]
        chances[owner, pois] = away * covered[owner]
        chances[haunts.pois.owner, haunts.pois.values] = back
        return np.log(chances + np.float32(1e-30))
