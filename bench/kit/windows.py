"""Consecutive check-ins of one user, padded into tensors, for models that read sequences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from bench.kit.checkins import DAY_SECONDS, Checkins
from bench.kit.geo import unit_vectors
from bench.kit.layers import to_tensor


@dataclass(frozen=True, eq=False)
class Windows:
    """Columns are (windows, positions), oldest first and padded at the end.

    Padding has the unknown POI and category. A causal network needs no mask for it.
    """

    log: Checkins
    last: np.ndarray
    """Each window's last row, or -1 for an empty one."""
    lengths: np.ndarray
    users: np.ndarray
    device: str

    @cached_property
    def rows(self) -> np.ndarray:
        """The (windows, positions) rows of the log, with -1 for padding."""
        steps = np.arange(max(self.lengths.max(), 1))
        positions = (self.log.timeline_position[self.last] + 1 - self.lengths)[:, None] + steps
        return np.where(steps < self.lengths[:, None], self.log.timelines.values.take(positions, mode="clip"), -1)

    def column(self, values: np.ndarray, padding: float = 0) -> Tensor:
        """The (windows, positions) values of any column of the log."""
        return self._tensor(np.where(self.rows < 0, padding, values[self.rows]))

    @cached_property
    def present(self) -> Tensor:
        """Whether each position holds a check-in, and not padding."""
        return self._tensor(self.rows >= 0)

    @cached_property
    def user(self) -> Tensor:
        return self._tensor(self.users)[:, None].expand(self.rows.shape)

    @cached_property
    def poi(self) -> Tensor:
        return self.column(self.log.poi, self.log.n_pois)

    @cached_property
    def category(self) -> Tensor:
        return self.column(self.log.category, self.log.n_categories)

    @cached_property
    def hour_of_week(self) -> Tensor:
        """The local hours since Monday's midnight, from 0 to 167."""
        return self.column(self.log.weekday, 0) * 24 + self.column(self.log.hour, 0)

    @cached_property
    def days(self) -> Tensor:
        """How many days each check-in lies before its window's last. Differences are taken in whole seconds first."""
        seconds = self.log.time[self.last][:, None] - self.log.time[self.rows]
        return self._tensor(np.where(self.rows < 0, 0, seconds / DAY_SECONDS))

    @cached_property
    def coordinates(self) -> list[np.ndarray]:
        """The (windows, positions) latitudes, and the longitudes, with NaN for padding and unknown positions."""
        return [np.where(self.rows < 0, np.nan, each[self.rows]) for each in (self.log.lat, self.log.lon)]

    @cached_property
    def point(self) -> Tensor:
        """The (windows, positions, 3) unit vectors of those coordinates, or NaN."""
        return self._tensor(unit_vectors(*self.coordinates))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_tensor(values, self.device)
