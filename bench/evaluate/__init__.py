"""From a model to predictions, and from predictions to metrics. A user's metric imports these names."""

from bench.evaluate.metric import Metric, Ranks

__all__ = ["Metric", "Ranks"]
