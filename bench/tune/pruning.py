"""The median rule, worked out before a trial starts, so that a worker needs no access to the study."""

import numpy as np

_MIN_CURVES = 5
_GRACE = 0.25
"""The share of a typical fit during which no trial is judged: slow starters often end best."""


def pruning_bars(curves: list[list[float]]) -> list[float]:
    """For each validation, the median of the completed trials' best values up to it."""
    curves = [curve for curve in curves if curve]
    if len(curves) < _MIN_CURVES:
        return []
    lengths = [len(curve) for curve in curves]
    best = [np.pad(np.maximum.accumulate(curve), (0, max(lengths) - len(curve)), "edge") for curve in curves]
    bars = np.median(best, axis=0)
    bars[: max(int(_GRACE * np.median(lengths)), 1)] = -np.inf
    return bars.tolist()
