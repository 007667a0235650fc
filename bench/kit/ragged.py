"""Lists of different lengths, held in flat arrays."""

from dataclasses import dataclass

import numpy as np


def stable_order(group: np.ndarray) -> np.ndarray:
    """A stable argsort of whole numbers. Sorting them with their positions packed in is several times faster."""
    count = max(len(group), 1)
    if (int(np.abs(group).max(initial=0)) + 1) * count >= 2**63:
        return np.argsort(group, kind="stable")
    return np.sort(group.astype(np.int64) * count + np.arange(len(group))) % count


@dataclass(frozen=True, eq=False)
class Ragged:
    """List `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    values: np.ndarray

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, values: np.ndarray) -> Ragged:
        """Cut `values` into consecutive lists of these lengths."""
        return cls(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64), values)

    @classmethod
    def from_groups(cls, group: np.ndarray, n_groups: int) -> Ragged:
        """For each group, the positions in `group` that belong to it, in order."""
        return cls.from_lengths(np.bincount(group, minlength=n_groups), stable_order(group))

    @classmethod
    def from_padded(cls, padded: np.ndarray) -> Ragged:
        """The entries of each row that are not negative."""
        present = padded >= 0
        return cls.from_lengths(present.sum(axis=1), padded[present])

    @classmethod
    def from_ranges(cls, starts: np.ndarray, stops: np.ndarray) -> Ragged:
        """The lists `range(starts[i], stops[i])`."""
        lengths = stops - starts
        shift = np.repeat(stops - np.cumsum(lengths), lengths)
        return cls.from_lengths(lengths, np.arange(len(shift)) + shift)

    @classmethod
    def from_slices(cls, values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Ragged:
        """The lists `values[starts[i]:stops[i]]`."""
        positions = cls.from_ranges(starts, stops)
        return cls(positions.offsets, values[positions.values])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owner(self) -> np.ndarray:
        """For each value, the list that it is in."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, lists: np.ndarray) -> Ragged:
        """The lists with these numbers, in that order."""
        return Ragged.from_slices(self.values, self.offsets[lists], self.offsets[lists + 1])

    def renumbered(self) -> tuple[np.ndarray, Ragged]:
        """The distinct values, and these lists as positions among them."""
        distinct, positions = np.unique(self.values, return_inverse=True)
        return distinct, Ragged(self.offsets, positions)
