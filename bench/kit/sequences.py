"""Models that read a window of check-ins causally, and so learn from all its positions in one pass."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit.layers import rows_of
from bench.kit.model import Trial
from bench.kit.next_poi import NextPoiModel, NextPoiSettings, SoftmaxModel, SoftmaxSettings
from bench.kit.queries import Queries
from bench.kit.training import DropRate, Schedule
from bench.kit.windows import Windows


class SequenceSettings(NextPoiSettings):
    window: PositiveInt = 50
    """The most check-ins that are read at once."""


class NewPlaceSettings(SequenceSettings):
    """The settings that are shared by the sequence models which are entered in `topk`."""

    first_visits: bool = True
    batch_size: PositiveInt = 2048

    plain: ClassVar[Mapping[str, Any]] = {"first_visits": False, "weight_decay": 0, "learning_rate": 1e-3, "epochs": 50}
    """The values that the `paper` presets of these models share."""


@dataclass(frozen=True)
class SequenceBatch:
    """A batch of padded sequences, and the position in them at which each query predicts the next check-in."""

    windows: Windows
    positions: Tensor
    """The (queries,) positions, as indices into the flattened (windows, positions)."""

    def pick(self, values: Tensor) -> Tensor:
        """Take the (queries, ...) values at the queries' positions from (windows, positions, ...) values."""
        return rows_of(values.flatten(0, 1), self.positions)


class SequenceModel(NextPoiModel):
    """Trains on windows of check-ins. The output at a position may depend only on that position and earlier ones."""

    settings: SequenceSettings
    within_trajectory: ClassVar[bool] = False
    """Whether a window stops at the start of the current trajectory."""

    @abstractmethod
    def window_loss(self, batch: SequenceBatch, samples: np.ndarray) -> Tensor:
        """The loss of predicting `self.targets[samples]` at the batch's positions."""

    @abstractmethod
    def window_scores(self, batch: SequenceBatch) -> Tensor:
        """Return (queries, n_pois) scores. Unless `within_trajectory`, each query is the last position of a window."""

    def score(self, queries: Queries) -> Tensor:
        lengths = np.minimum(queries.depth(self.within_trajectory), self.settings.window)
        first = queries.log.timeline_position[queries.last] + 1 - lengths
        # The queries of one trajectory share a window, which is padded only to others of like length.
        shares = (lengths > 0) & self.within_trajectory
        window = np.unique(np.where(shares, first, -1 - np.arange(len(queries))), return_inverse=True)[1]
        longest = np.full(len(queries), 4 if self.within_trajectory else self.settings.window)
        np.maximum.at(longest, window, lengths)
        size_class = np.ceil(np.log2(longest))[window]
        order = np.lexsort((lengths, window, size_class))
        groups = np.split(order, np.flatnonzero(np.diff(size_class[order])) + 1)
        scores = [
            self.window_scores(self._sequence_batch(queries[each], window[each], lengths[each])) for each in groups
        ]
        return rows_of(torch.cat(scores), self.tensor(np.argsort(order)))

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        """Cut the sequences into windows, at new places in each epoch, and batch windows of like length."""
        queries = self.queries
        window = self.settings.window
        depth = queries.depth(self.within_trajectory)
        position = queries.log.timeline_position[queries.last]
        start = position + 1 - depth
        shift = 0 if self.within_trajectory else self.rng.integers(window, size=len(queries.log))[start]
        # Each sample's window, named by its first place in the timelines.
        skipped = (depth - 1 + shift) // window * window - shift
        self._first = start + np.maximum(skipped, 0)
        firsts, owner, sizes = np.unique(self._first, return_inverse=True, return_counts=True)
        lengths = np.zeros(len(firsts), np.int64)
        np.maximum.at(lengths, owner, position + 1 - self._first)

        order = np.argsort(lengths * self.rng.uniform(1, 1.5, len(lengths)))
        batch_of = np.empty(len(order), np.int64)
        batch_of[order] = (np.cumsum(sizes[order]) - sizes[order]) // self.settings.batch_size
        samples = np.lexsort((position, batch_of[owner]))
        batches = np.split(samples, np.flatnonzero(np.diff(batch_of[owner][samples])) + 1)
        return [batches[at] for at in self.rng.permutation(len(batches)) if len(batches[at])]

    def loss(self, batch: np.ndarray) -> Tensor:
        queries = self.queries[batch]
        first = self._first[batch]
        lengths = queries.log.timeline_position[queries.last] + 1 - first
        return self.window_loss(self._sequence_batch(queries, first, lengths), batch)

    def _sequence_batch(self, queries: Queries, window: np.ndarray, lengths: np.ndarray) -> SequenceBatch:
        """Pad the queries' windows into a batch. The queries of one window must stand together, the longest last."""
        is_final = np.append(window[1:] != window[:-1], True)
        final = queries[is_final]
        windows = Windows(queries.log, final.last, lengths[is_final], final.known_user, self.device)
        number = np.cumsum(is_final) - is_final
        return SequenceBatch(windows, self.tensor(number * windows.rows.shape[1] + np.maximum(lengths - 1, 0)))


class SoftmaxSequenceSettings(SequenceSettings, SoftmaxSettings):
    """Defaults that suit most such models: a few epochs at a high, falling rate, well regularised."""

    dropout: DropRate = 0.4
    weight_decay: NonNegativeFloat = 0.1
    learning_rate: PositiveFloat = 1e-2
    schedule: Schedule = "linear"
    batch_size: PositiveInt = 1024
    epochs: PositiveInt = 12

    plain: ClassVar[Mapping[str, Any]] = {
        "dropout": 0,
        "label_smoothing": 0,
        "sampled_pois": 0,
        "weight_decay": 0,
        "decoupled_decay": False,
        "learning_rate": 1e-3,
        "schedule": "constant",
        "validate_every": 1,
    }
    """Adam and nothing more, for a `paper` preset to start from."""

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "dropout": trial.suggest_float("dropout", 0, 0.7),
            "weight_decay": trial.suggest_float("weight_decay", 0.01, 1, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 5e-4, 2e-2, log=True),
        }


class SoftmaxSequenceModel(SequenceModel, SoftmaxModel):
    """The network maps a `SequenceBatch` to (queries, width) states, and has a linear layer called `output`."""

    settings: SoftmaxSequenceSettings

    def window_loss(self, batch: SequenceBatch, samples: np.ndarray) -> Tensor:
        output = self._output
        return self.catalogue_loss(self.network(batch), output.weight, samples, output.bias)

    def window_scores(self, batch: SequenceBatch) -> Tensor:
        return self._output(self.network(batch))

    @property
    def _output(self) -> nn.Linear:
        return cast(nn.Linear, self.network.output)
