"""When a trial should stop. It is worked out before the trial starts, so that a worker needs no access to the study."""

from dataclasses import dataclass

import numpy as np

_MIN_CURVES = 5
_GRACE = 0.15
"""The share of a typical fit during which no trial is judged: slow starters often end best."""
_PATIENCE = 3


@dataclass(frozen=True)
class Pruning:
    bars: list[float]
    """For each validation, the median of the completed trials' best values up to it."""
    record: float
    """The best validation of any completed trial."""

    @classmethod
    def after(cls, curves: list[list[float]]) -> Pruning:
        """From the validations of each completed trial."""
        curves = [curve for curve in curves if curve]
        record = max((max(curve) for curve in curves), default=-np.inf)
        if len(curves) < _MIN_CURVES:
            return cls([], record)
        lengths = [len(curve) for curve in curves]
        best = [np.pad(np.maximum.accumulate(curve), (0, max(lengths) - len(curve)), "edge") for curve in curves]
        bars = np.median(best, axis=0)
        bars[: max(int(_GRACE * np.median(lengths)), 1)] = -np.inf
        return cls(bars.tolist(), record)

    def prunes(self, curve: list[float]) -> bool:
        return bool(self.bars) and max(curve) < self.bars[min(len(curve), len(self.bars)) - 1]

    def has_peaked(self, curve: list[float]) -> bool:
        """Whether a trial has stopped improving short of the record, so that the rest of its patience can be spared."""
        return max(curve) < self.record and len(curve) - 1 - int(np.argmax(curve)) >= _PATIENCE
