"""The split that comes with the data."""

from dataclasses import replace

import numpy as np

from bench.data.datasets import Dataset
from bench.errors import InputError
from bench.protocol.filters import REPEATS, is_repeat
from bench.protocol.protocol import Protocol, Targets
from bench.protocol.rows import TRAIN, VALIDATION, Rows, cut_by_time
from bench.protocol.tasks import Task


def adapt(protocol: Protocol, dataset: Dataset, task: Task) -> Protocol:
    log = dataset.log
    if dataset.reading.unknown_part:
        raise InputError(f"{dataset.reading.unknown_part} Each row's split must be train, validation or test.")
    if log.part is None:
        raise InputError(
            f"The protocol given needs a split, and '{dataset.name}' has none. Give it a column `split` with train, "
            "validation and test, or name a folder with a file for each. --column split=NAME names another column. "
            "Give a folder that has a built-in dataset's name as ./NAME."
        )
    if not (log.part == VALIDATION).any():
        protocol = replace(protocol, method=f"{protocol.method}, validated on the last tenth of its training rows")
    if log.trajectory is not None:
        method = f"{protocol.method}, with its trajectories"
        protocol = replace(protocol, method=method, targets=Targets(first_of_trajectory=False))
    return protocol


def split(rows: Rows) -> np.ndarray:
    given = rows.dataset.log.part
    assert given is not None
    # A check-in that is listed in several parts belongs to the earliest, so no model is tested on a training row.
    repeated = is_repeat(rows)
    part = np.minimum.reduceat(given[rows.index], np.flatnonzero(~repeated))
    rows.drop(REPEATS, repeated)
    training = np.flatnonzero(part == TRAIN)
    if len(training) and not (given == VALIDATION).any():
        part[training] = cut_by_time(rows.time[training], [len(training) * 9 // 10])
    return part


GIVEN = Protocol(
    name="given",
    summary="The data's own `split` column, or a folder's train, validation and test files",
    method="the data's own split",
    split=split,
    filters=(),
    adapt=adapt,
    min_poi_checkins=1,
    uses_split_column=True,
    uses_trajectory_ids=True,
)
