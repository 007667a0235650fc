"""What a model is given for fitting, besides the training rows."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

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

    @contextmanager
    def epoch(self) -> Iterator[None]:
        """Wrap each epoch's training in this, without its validation, to have it counted and timed."""
        start = self.clock()
        yield
        self.epoch_spans.append((start, self.clock()))
