"""Queries, and the causal inputs that can be made from them."""

from dataclasses import dataclass

import numpy as np

from bench.kit.checkins import Checkins
from bench.kit.ragged import Ragged


@dataclass(frozen=True, eq=False)
class Queries:
    """Each query is a user and a cut-off in one shared log.

    The log runs on past a query's cut-off, because one query's target is the next one's history. The
    methods here never look there. A model that reads `log` itself must not either.

    The arrays have one entry for each query. `last` and `cutoff` are row numbers of `log`, not of the training rows.
    """

    log: Checkins
    user: np.ndarray
    last: np.ndarray
    """The user's last visible row, or -1 if there is none."""
    cutoff: np.ndarray
    """Rows below this number are visible, whoever made them."""
    target_time: np.ndarray | None = None
    target_local_time: np.ndarray | None = None
    """The target's Unix time and local time. They are None unless the run has `--target-time`."""
    present: np.ndarray | None = None
    """From `recommend`, the (queries, 4) latitude, longitude, Unix time and local time, with NaN for the unknown."""

    @classmethod
    def before(cls, log: Checkins, rows: np.ndarray, with_target_time: bool) -> Queries:
        """The queries whose answers are these rows. None of them may be its user's first."""
        last = log.previous[rows]
        if not with_target_time:
            return cls(log, log.user[rows], last, last + 1)
        # Rows at the target's very time stay hidden: their order depends on the target's POI.
        cutoff = np.maximum(last + 1, np.searchsorted(log.time, log.time[rows]))
        return cls(log, log.user[rows], last, cutoff, log.time[rows], log.local_time[rows])

    @classmethod
    def after(cls, log: Checkins, users: np.ndarray) -> Queries:
        """The queries of these users once the whole log is known."""
        last = np.full(max(log.user.max(), users.max(initial=0)) + 1, -1)
        np.maximum.at(last, log.user, np.arange(len(log)))
        return cls(log, users, last[users], np.full(len(users), len(log)))

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, chosen: slice | np.ndarray) -> Queries:
        columns = (self.user, self.last, self.cutoff, self.target_time, self.target_local_time, self.present)
        return Queries(self.log, *(None if column is None else column[chosen] for column in columns))  # type: ignore[arg-type]

    @property
    def known_user(self) -> np.ndarray:
        """`user`, with `log.n_users` for everyone who was not seen in training."""
        return np.minimum(self.user, self.log.n_users)

    @property
    def last_poi(self) -> np.ndarray:
        """Where each query's user last checked in; `n_pois` if that is outside the catalogue, or nowhere."""
        return np.where(self.last < 0, self.log.n_pois, self.log.poi[self.last])

    def depth(self, within_trajectory: bool = False) -> np.ndarray:
        """How many check-ins each query's user has made, either in all or within the current trajectory."""
        log = self.log
        starts = log.trajectory_start[self.last] if within_trajectory else log.timelines.offsets[log.user[self.last]]
        return np.where(self.last < 0, 0, log.timeline_position[self.last] + 1 - starts)

    def history(self, limit: int | None = None, within_trajectory: bool = False) -> Ragged:
        """The rows of each query's user up to its cut-off, oldest first. `limit` keeps only so many of the latest."""
        depth = self.depth(within_trajectory)
        stops = self.log.timeline_position[self.last] + 1
        return Ragged.from_slices(self.log.timelines.values, stops - depth.clip(0, limit), stops)

    def sum_by_poi(self, rows: Ragged, weights: np.ndarray | None = None) -> np.ndarray:
        """The (queries, n_pois) sums of `weights` over each query's `rows`. Without weights, the rows are counted."""
        columns = self.log.n_pois + 1
        cells = rows.owner * columns + self.log.poi[rows.values]
        return np.bincount(cells, weights, minlength=len(self) * columns).reshape(len(self), columns)[:, :-1]


def training_queries(train: Checkins, with_target_time: bool = False) -> tuple[Queries, np.ndarray]:
    """Next-POI queries made as the test's are, in event order, with the POIs that answer them."""
    rows = training_rows(train)
    return Queries.before(train, rows, with_target_time), train.poi[rows]


def training_rows(train: Checkins) -> np.ndarray:
    """The rows that are the targets of `training_queries`."""
    is_target = (train.previous >= 0) if train.openers_are_targets else ~train.opens_trajectory
    return np.flatnonzero(is_target & (train.poi < train.n_pois))
