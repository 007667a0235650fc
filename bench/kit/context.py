"""What a model is given for fitting, besides the training rows."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsFloat

import numpy as np

from bench.errors import ModelError
from bench.kit.queries import Queries


@dataclass
class Context:
    task: str
    """`next` or `topk`. One fit serves `topk` and `ctr`."""
    rng: np.random.Generator
    """Seeded for this run, as torch's own generator is."""
    validate: Callable[[], float]
    """The model's primary metric, as it now stands, on a fixed sample of validation queries."""
    cache_dir: Path
    """For what is costly to make and does not depend on the run."""
    device: str = "cpu"
    target_time: bool = False
    """Whether queries carry their target's time."""
    retrieve: Callable[[Queries], np.ndarray] | None = None
    """For a re-ranker, the scores of its fitted retriever."""
    progress: Callable[[float, str], None] = lambda share, text: None
    """Takes the share of the fit that is done, and a few words on where it stands."""
    clock: Callable[[], float] = time.perf_counter
    """Seconds. It waits for the device first."""
    last_epoch: int | None = None
    """Where to stop, without validating, in a fit on the whole log. Validation chose it in an earlier fit."""
    is_restoring: bool = False
    """Whether stored weights will follow, so that `build` need not prepare training samples."""
    epoch_spans: list[tuple[float, float]] = field(default_factory=list)
    best_epoch: int | None = None
    """The epoch, from 1, whose weights were kept."""
    history: list[dict[str, float | None]] = field(default_factory=list)
    """What has been logged, as one record for each epoch. It is stored with the result."""
    loggers: list[Callable[[str, float, int], object]] = field(default_factory=list)
    """Each is called with the name, value and epoch of all that is logged, as TensorBoard's `add_scalar` is."""
    _epochs_begun: int = field(default=0, init=False)

    @contextmanager
    def epoch(self) -> Iterator[None]:
        """Wrap each epoch's training in this, without its validation, to have it counted and timed."""
        self._epochs_begun += 1
        start = self.clock()
        yield
        self.epoch_spans.append((start, self.clock()))

    def log(self, values: Mapping[str, SupportsFloat] | None = None, /, **more: SupportsFloat) -> None:
        """Record figures of the current epoch, as in `context.log(loss=0.3)`. `validate` logs its own.

        In a loop that does not use `epoch`, a name that is logged again begins the next epoch.
        """
        for name, given in {**(values or {}), **more}.items():
            value, epoch = float(given), self._epoch_of(name)
            if not self.history or self.history[-1]["epoch"] != epoch:
                self.history.append({"epoch": epoch})
            self.history[-1][name] = value if math.isfinite(value) else None
            for logger in self.loggers:
                logger(name, value, epoch)

    def _epoch_of(self, name: str) -> int:
        if name == "epoch":
            raise ModelError("`context.log` counts the epochs itself. Log this figure under another name.")
        if self._epochs_begun:
            return self._epochs_begun
        if not self.history or name in self.history[-1]:
            return len(self.history) + 1
        return len(self.history)
