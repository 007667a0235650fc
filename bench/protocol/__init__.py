"""From a log to a split, and to each task's queries and targets. A user's protocol imports these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.protocol.filters import drop_repeats
    from bench.protocol.protocol import Protocol, Targets
    from bench.protocol.rows import TEST, TRAIN, UNUSED, VALIDATION, Rows

__all__ = ["TEST", "TRAIN", "UNUSED", "VALIDATION", "Protocol", "Rows", "Targets", "drop_repeats"]


def __getattr__(name: str) -> Any:
    """They are imported on first use, so that `--help` and `list` start without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in ("rows", "filters", "protocol"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
