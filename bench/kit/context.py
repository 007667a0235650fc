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
    """The run's options, and the model's way to validate and to report while it is fitted."""

    task: str
    """The task to fit for, which is `next` or `topk`. One fit serves both `topk` and `ctr`."""
    rng: np.random.Generator
    """A NumPy generator that is seeded for this run, as torch's own generator is."""
    validate: Callable[[], float]
    """Scores a fixed sample of validation queries with the model as it now stands, and returns the primary metric."""
    cache_dir: Path
    """A folder for files that are costly to make and do not depend on the run."""
    device: str = "cpu"
    target_time: bool = False
    """Whether queries carry their target's time."""
    retrieve: Callable[[Queries], np.ndarray] | None = None
    """For a re-ranker, a function that gives the (queries, n_pois) scores of its fitted retriever."""
    progress: Callable[[float, str], None] = lambda share, text: None
    """Takes the share of the fit that is done, and a few words on where it stands."""
    clock: Callable[[], float] = time.perf_counter
    """Returns the time in seconds, once the device has finished its work."""
    has_had_enough: Callable[[], bool] = lambda: False
    """After a validation, whether to stop early and keep the best epoch. In tuning, a trial that cannot win does."""
    last_epoch: int | None = None
    """Where to stop, without validating, in a fit on the whole log. Validation chose it in an earlier fit."""
    is_restoring: bool = False
    """Whether stored weights will follow, so that `build` need not prepare training samples."""
    epoch_spans: list[tuple[float, float]] = field(default_factory=list)
    """The start and end of each epoch, by `clock`."""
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
            value = float(given)
            epoch = self._epoch_of(name)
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
        begins_an_epoch = not self.history or name in self.history[-1]
        return len(self.history) + 1 if begins_an_epoch else len(self.history)
