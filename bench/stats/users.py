"""Intervals and paired tests in which the unit is the user, since one user's queries are alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

LEVEL = 0.05
FLIPS = 10_000
RESAMPLES = 2_000
_MAX_UNITS = 2048
_DRAWS_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class UserSums:
    """A metric as each user's share of its numerator and denominator."""

    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, user: np.ndarray, n_users: int) -> UserSums:
        """The mean of those values that are not NaN."""
        known = ~np.isnan(values)
        return cls(np.bincount(user[known], values[known], n_users), np.bincount(user, known, n_users))

    @classmethod
    def mean_of(cls, seeds: Sequence[UserSums]) -> UserSums:
        """Seeds are not extra users, so they are averaged before any test."""
        return cls(np.mean([each.sums for each in seeds], axis=0), np.mean([each.counts for each in seeds], axis=0))

    @classmethod
    def total_of(cls, folds: Sequence[UserSums]) -> UserSums:
        """A user who is in several folds is still one user."""
        return cls(np.sum([each.sums for each in folds], axis=0), np.sum([each.counts for each in folds], axis=0))

    @property
    def value(self) -> float:
        return float(self.sums.sum() / self.counts.sum())


@dataclass(frozen=True)
class Difference:
    value: float
    interval: tuple[float, float]
    p: float
    standard_error: float


def intervals(user_sums: Sequence[UserSums]) -> list[tuple[float, float]]:
    """95% percentile intervals, from resampling whole users."""
    return _percentiles(_resampled(*_units(user_sums)))


def differences(pairs: Sequence[tuple[UserSums, UserSums]]) -> list[Difference]:
    """Each first less its second, with a paired bootstrap interval and a two-sided randomisation test."""
    if not pairs:
        return []
    sums, counts = _units([each for pair in pairs for each in pair])
    values = sums.sum(axis=0) / counts.sum(axis=0)
    shares = counts / counts.sum(axis=0)
    gaps = values[::2] - values[1::2]
    influence = sums / counts.sum(axis=0) - values * shares
    noise = influence[:, ::2] - influence[:, 1::2]
    # Each user's part of the gap. Where both share a denominator, it is just the difference of their sums.
    parts = noise + gaps * (shares[:, ::2] + shares[:, 1::2]) / 2
    resampled = _resampled(sums, counts)
    figures = (gaps.tolist(), _percentiles(resampled[:, ::2] - resampled[:, 1::2]), _flip_test(parts).tolist())
    return [Difference(*each) for each in zip(*figures, np.linalg.norm(noise, axis=0).tolist(), strict=True)]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding in the family stays under the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def users_parts(user_sums: Sequence[UserSums]) -> np.ndarray:
    """(units, tallies) each user's part of each value. The difference of two columns is their part of that gap."""
    sums, counts = _units(user_sums)
    values = sums.sum(axis=0) / counts.sum(axis=0)
    shares = counts / counts.sum(axis=0)
    # Where all share a denominator, this is just the users' sums over it.
    return sums / counts.sum(axis=0) + values * (shares.mean(axis=1, keepdims=True) - shares)


def flipped_sums(parts: np.ndarray) -> np.ndarray:
    """(flips, columns) the sums of the columns, with the signs of a random half of the users turned."""
    sums = []
    for rng, size in _draws(FLIPS):
        bits = rng.integers(256, size=(size, len(parts) // 8 + 1), dtype=np.uint8)
        sums.append(parts.sum(axis=0) - 2 * (np.unpackbits(bits, axis=1, count=len(parts)).astype(float) @ parts))
    return np.concatenate(sums)


def _units(user_sums: Sequence[UserSums]) -> tuple[np.ndarray, np.ndarray]:
    """(units, tallies) sums and counts. Very many users are dealt into blocks, which are as independent as they."""
    both = np.array([[each.sums, each.counts] for each in user_sums], float).T
    both = both[both[:, 1].any(axis=1)]
    blocks = np.zeros((min(len(both), _MAX_UNITS), *both.shape[1:]))
    np.add.at(blocks, np.arange(len(both)) % _MAX_UNITS, both)
    return blocks[:, 0], blocks[:, 1]


def _resampled(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(resamples, tallies) values; NaN where a resample has nothing to count."""
    weights = _resampling_weights(len(sums))
    with np.errstate(invalid="ignore"):
        return (weights @ sums) / (weights @ counts)


@lru_cache(maxsize=1)
def _resampling_weights(units: int) -> np.ndarray:
    """(resamples, units): how often each is drawn. Drawing takes longer than using them, and columns share them."""
    weights = []
    for rng, size in _draws(RESAMPLES):
        picks = rng.integers(units, size=(size, units)) + units * np.arange(size)[:, None]
        weights.append(np.bincount(picks.ravel(), minlength=size * units).reshape(size, units))
    return np.concatenate(weights, dtype=float)


def _flip_test(parts: np.ndarray) -> np.ndarray:
    total = parts.sum(axis=0)
    slack = 1e-9 * np.abs(parts).sum(axis=0) + 1e-15
    extreme = (np.abs(flipped_sums(parts)) >= np.abs(total) - slack).sum(axis=0)
    return (1 + extreme) / (FLIPS + 1)


def _draws(count: int) -> Iterator[tuple[np.random.Generator, int]]:
    """Always the same, so that a table never changes unless its results do."""
    rng = np.random.default_rng(0)
    for start in range(0, count, _DRAWS_AT_ONCE):
        yield rng, min(_DRAWS_AT_ONCE, count - start)


def _percentiles(values: np.ndarray) -> list[tuple[float, float]]:
    low, high = np.nanquantile(values, [LEVEL / 2, 1 - LEVEL / 2], axis=0).tolist()
    return list(zip(low, high, strict=True))
