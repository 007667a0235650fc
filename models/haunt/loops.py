"""Plain loops for what Haunt's kernels would otherwise ask of NumPy, whose versions take Numba seconds to compile."""

from typing import Any

import numpy as np

from bench.kit.jit import compiled


@compiled()
def put(row: np.ndarray, start: int, values: Any) -> None:
    """row[start : start + len(values)] = values"""
    for at, value in enumerate(values):
        row[start + at] = value


@compiled()
def mean_at(values: np.ndarray, rows: np.ndarray) -> float:
    """values[rows].mean()"""
    total = 0.0
    for row in rows:
        total += values[row]
    return total / len(rows)


@compiled()
def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` largest values that are not negative, largest first. A tie goes to the earlier."""
    best = np.empty(count + 1, np.int64)
    filled = 0
    for position in range(len(values)):
        if values[position] < 0:
            continue
        place = filled
        while place > 0 and values[position] > values[best[place - 1]]:
            best[place] = best[place - 1]
            place -= 1
        best[place] = position
        filled = min(filled + 1, count)
    return best[:filled]


@compiled()
def count_below(ascending: np.ndarray, bound: int) -> int:
    """np.searchsorted(ascending, bound)"""
    low = 0
    high = len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < bound:
            low = middle + 1
        else:
            high = middle
    return low
