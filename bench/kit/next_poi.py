"""Models that learn to predict the next check-in, from queries made as the test's are."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from bench.kit.checkins import Checkins
from bench.kit.context import Context
from bench.kit.layers import to_tensor
from bench.kit.queries import Queries, training_queries
from bench.kit.sampled_softmax import Candidates, CandidateSampler
from bench.kit.softmax import softmax_loss
from bench.kit.training import DecaySettings, DropRate, NeuralModel


class NextPoiSettings(DecaySettings):
    first_visits: bool = False
    """When fitted for `topk`, learn to predict only a user's first visit to each place, as that task asks."""


class SoftmaxSettings(NextPoiSettings):
    """The settings of the cross-entropy over the catalogue."""

    label_smoothing: DropRate = 0.1
    sampled_pois: NonNegativeInt = 256
    """About how many POIs each step draws to estimate the softmax. With 0, or a small catalogue, it is exact."""
    own_pois: NonNegativeInt = 32
    """How many of the user's most visited places that estimate takes for sure."""


class NextPoiModel(NeuralModel):
    """Trains on next-POI queries. A subclass supplies `build_network`, `loss` and `score`.

    `self.queries` holds the training queries, and `self.targets` the POIs that answer them. A batch is an array of
    positions in both.
    """

    settings: NextPoiSettings

    @abstractmethod
    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        """The untrained network."""

    def build(self, train: Checkins, context: Context) -> nn.Module:
        self.rng = context.rng
        self.device = context.device
        self.queries, self.targets = training_queries(train, context.target_time)
        if self.settings.first_visits and context.task == "topk":
            chosen = first_visits(self.queries, self.targets)
            self.queries = self.queries[chosen]
            self.targets = self.targets[chosen]
        return self.build_network(train, context)

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        return self.make_batches(np.arange(len(self.targets)), block_size=1)

    def make_batches(self, samples: np.ndarray, block_size: int) -> list[np.ndarray]:
        """Shuffle into batches, keeping blocks of neighbours in `samples` together, since they share work."""
        count = len(samples)
        size = self.settings.batch_size
        blocks = (np.arange(count) + self.rng.integers(block_size)) // block_size
        shuffled = samples[np.argsort(self.rng.permutation(count // block_size + 2)[blocks], kind="stable")]
        return [shuffled[start : start + size] for start in range(0, count, size)]

    def tensor(self, values: np.ndarray) -> Tensor:
        """The array as a tensor on the model's device."""
        return to_tensor(values, self.device)

    def other_pois(self, targets: Tensor, count: int = 1) -> Tensor:
        """Draw (targets, count) uniform negatives. Visited POIs stay among them, since most targets are revisits."""
        n_pois = self.queries.log.n_pois
        return (targets[:, None] + torch.randint(1, n_pois, (len(targets), count), device=targets.device)) % n_pois


class SoftmaxModel(NextPoiModel):
    """A next-POI model that trains on the cross-entropy over the catalogue. Its `loss` calls `catalogue_loss`."""

    settings: SoftmaxSettings

    def build(self, train: Checkins, context: Context) -> nn.Module:
        settings = self.settings
        self._sampler = None
        if settings.sampled_pois and train.n_pois > 2 * (settings.sampled_pois + settings.own_pois):
            self._sampler = CandidateSampler(train, settings.own_pois, settings.sampled_pois, context.rng)
        return super().build(train, context)

    def draw_candidates(self, samples: np.ndarray) -> Candidates | None:
        """The POIs from which these samples' softmax is estimated, or None if it is exact."""
        if self._sampler is None:
            return None
        return self._sampler.draw(self.queries.user[samples], self.targets[samples])

    def catalogue_loss(self, states: Tensor, table: Tensor, samples: np.ndarray, bias: Tensor | None = None) -> Tensor:
        """The mean cross-entropy of `states @ table.T + bias`, with `self.targets[samples]` as the targets."""
        smoothing = self.settings.label_smoothing
        candidates = self.draw_candidates(samples)
        if candidates is None:
            return softmax_loss(states, table, self.tensor(self.targets[samples]), bias, smoothing)
        logits = candidates.logits(states, table)
        return candidates.loss(logits if bias is None else logits + candidates.take(bias), smoothing)


def first_visits(queries: Queries, targets: np.ndarray) -> np.ndarray:
    """Which training queries are answered by a place that their user had not been to."""
    log = queries.log
    pairs, first_rows = np.unique(log.user * (log.n_pois + 1) + log.poi, return_index=True)
    return first_rows[np.searchsorted(pairs, queries.user * (log.n_pois + 1) + targets)] > queries.last


def or_popularity(logits: Tensor, without_history: np.ndarray, train: Checkins) -> Tensor:
    """Replace the logits of queries without history by log popularity. In `topk`, a user may have no check-in yet."""
    logits[without_history] = torch.tensor(np.log(train.popularity)).to(logits)
    return logits
