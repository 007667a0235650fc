"""Which rows each protocol keeps, and where it cuts them. Every step counts what it drops."""

from dataclasses import dataclass, field

import numpy as np

from bench.data.log import Log
from bench.errors import InputError
from bench.kit.checkins import previous_rows, trajectory_openers

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("training", "validation", "test")
_MIN_CHECKINS = 10
_MIN_TRAJECTORY = 3
_REPEAT_SECONDS = 600


@dataclass(frozen=True)
class Step:
    name: str
    dropped: int
    left: int


@dataclass
class Selection:
    """Rows of a log on their way through a pipeline."""

    log: Log
    rows: np.ndarray
    part: np.ndarray
    steps: list[Step] = field(default_factory=list)

    @classmethod
    def everything(cls, log: Log) -> "Selection":
        return cls(log, np.arange(len(log)), np.full(len(log), TRAIN))

    @property
    def user(self) -> np.ndarray:
        return self.log.user[self.rows]

    @property
    def poi(self) -> np.ndarray:
        return self.log.poi[self.rows]

    @property
    def time(self) -> np.ndarray:
        return self.log.time[self.rows]

    def drop(self, name: str, unwanted: np.ndarray) -> None:
        self.rows, self.part = self.rows[~unwanted], self.part[~unwanted]
        self.steps.append(Step(name, int(unwanted.sum()), len(self.rows)))
        if not len(self.rows):
            raise InputError(f"The split is empty: no check-in is left after dropping {name}. Try --protocol strict.")

    def cut(self, validation_tenths: int, test_tenths: int) -> None:
        """Start validation and test at the times of two rows. Equal times go to the later side."""
        time = self.time
        starts = time[[len(time) * validation_tenths // 10, len(time) * test_tenths // 10]]
        self.part = np.searchsorted(starts, time, side="right")

    def trajectories(self) -> np.ndarray:
        """A number for each row's trajectory."""
        opens = trajectory_openers(previous_rows(self.user), self.time)
        by_user = np.argsort(self.user, kind="stable")
        number = np.empty(len(opens), np.int64)
        number[by_user] = np.cumsum(opens[by_user]) - 1
        return number


def without_repeats(log: Log) -> Selection:
    """The log's order puts repeats side by side."""
    selection, repeated = Selection.everything(log), np.zeros(len(log), bool)
    repeated[1:] = (np.diff(log.user) == 0) & (np.diff(log.poi) == 0) & (np.diff(log.time) == 0)
    selection.drop("repeats of user, POI and time", repeated)
    return selection


def by_time(log: Log, validation_tenths: int, test_tenths: int) -> Selection:
    """Drop duplicates and cut. Nothing here looks ahead."""
    selection = without_repeats(log)
    selection.cut(validation_tenths, test_tenths)
    return selection


def pipeline_g(log: Log) -> Selection:
    """A reconstruction of the steps behind the NYC files released with GETNext (Yang et al., SIGIR 2022)."""
    selection = Selection.everything(log)
    previous = previous_rows(log.user)
    repeats = (previous >= 0) & (log.poi == log.poi[previous]) & (log.time - log.time[previous] <= _REPEAT_SECONDS)
    selection.drop("repeats of the user's last POI within 10 minutes", repeats)
    _drop_rare(selection)
    selection.drop("trajectories of under 3 check-ins", _group_sizes(selection.trajectories()) < _MIN_TRAJECTORY)
    selection.cut(8, 9)
    pieces = selection.trajectories() * len(PART_NAMES) + selection.part
    selection.drop("pieces of under 3 check-ins at a cut", _group_sizes(pieces) < _MIN_TRAJECTORY)
    return selection


def pipeline_s(log: Log) -> Selection:
    """The steps of STHGCN (Yan et al., SIGIR 2023). Like the original, it keeps duplicate rows."""
    selection = Selection.everything(log)
    _drop_rare(selection)
    selection.cut(8, 9)
    selection.drop("check-ins with no other within 24 hours", _group_sizes(selection.trajectories()) < 2)
    return selection


def _drop_rare(selection: Selection) -> None:
    selection.drop("POIs with under 10 check-ins", _group_sizes(selection.poi) < _MIN_CHECKINS)
    selection.drop("users with under 10 check-ins", _group_sizes(selection.user) < _MIN_CHECKINS)


def _group_sizes(group: np.ndarray) -> np.ndarray:
    return np.bincount(group)[group]
