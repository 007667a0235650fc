"""The check-ins that a protocol filters and splits. Every filter counts what it drops."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.errors import InputError
from bench.protocol.tasks import Task

TRAIN, VALIDATION, TEST, UNUSED = range(4)
PART_NAMES = ("training", "validation", "test")


@dataclass(frozen=True)
class Step:
    name: str
    dropped: int
    left: int


class Rows:
    """The check-ins of a dataset that are left so far, in order of time."""

    def __init__(self, dataset: Dataset, task: Task) -> None:
        self.dataset = dataset
        self.task = task
        self.index = np.arange(len(dataset.log))
        """Where each stands in the dataset's log."""
        self.steps: list[Step] = []

    def __len__(self) -> int:
        return len(self.index)

    @property
    def user(self) -> np.ndarray:
        """A number for each row's user."""
        return self.dataset.log.user[self.index]

    @property
    def poi(self) -> np.ndarray:
        """A number for each row's POI."""
        return self.dataset.log.poi[self.index]

    @property
    def time(self) -> np.ndarray:
        """Unix seconds."""
        return self.dataset.log.time[self.index]

    def frame(self) -> pd.DataFrame:
        """The rows with the data's own ids: `user`, `poi`, `time`, `local_time`, `lat`, `lon` and `category`."""
        return self.dataset.log.frame(self.index)

    def drop(self, name: str, unwanted: np.ndarray) -> None:
        """Leave out the rows where `unwanted` is true. `name` says which these are, for the command `data`."""
        unwanted = np.asarray(unwanted, bool)
        self.index = self.index[~unwanted]
        self.steps.append(Step(name, int(unwanted.sum()), len(self)))
        if not len(self):
            raise InputError(f"The split is empty: no check-in is left after dropping {name}. Try --protocol strict.")


def group_sizes(group: np.ndarray) -> np.ndarray:
    """For each row, how many rows are in its group."""
    return np.bincount(group)[group]


def position_in_group(group: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows are in its group."""
    order = np.argsort(group, kind="stable")
    position = np.empty(len(group), np.int64)
    position[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return position


def cut_by_time(time: np.ndarray, starts: list[int]) -> np.ndarray:
    """Each row's part, if the parts after training begin at the times of these rows. Equal times go to the later."""
    return np.searchsorted(time[starts], time, side="right")
