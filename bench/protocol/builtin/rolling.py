"""Successive test periods, each trained on what came before it."""

from dataclasses import replace
from functools import partial

import numpy as np

from bench.data.datasets import Dataset
from bench.protocol.protocol import Protocol
from bench.protocol.rows import Rows, cut_by_time
from bench.protocol.tasks import Task

_FOLDS = 5


def split(rows: Rows, folds: int = _FOLDS) -> list[np.ndarray]:
    """A period is a tenth of the rows, or less if the tests would otherwise take over half of them.

    The period before a fold's test validates it. Up to five folds, the last one is the split of `strict`.
    """
    periods = max(10, 2 * folds)
    starts = [len(rows) * period // periods for period in range(periods)]
    return [cut_by_time(rows.time, starts[test - 1 : test + 2]) for test in range(periods - folds, periods)]


def adapt(protocol: Protocol, dataset: Dataset, task: Task) -> Protocol:
    return replace(protocol, split=partial(split, folds=protocol.folds or _FOLDS))


ROLLING = Protocol(
    name="rolling",
    summary="Successive test periods, each trained on what came before; --folds sets their number",
    method="successive test periods, each trained on what came before",
    split=split,
    folds=_FOLDS,
    adapt=adapt,
    caveats=dict.fromkeys(("next", "topk", "ctr"), "Each user's results are pooled over the folds."),
    follows_from_checkins=True,
)
