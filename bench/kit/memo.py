"""Work that tuning trials share. They run in one process, on the same log."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np
from scipy import sparse

from bench.kit.ragged import Ragged

_KEPT = 2


def once_per_log[Function: Callable[..., Any]](function: Function) -> Function:
    """Keep the latest results with the first argument, such as a log or lists, for as long as that lives.

    The other arguments must be hashable. Nobody may change a result, so an array or sparse matrix is made read-only.
    """

    @wraps(function)
    def remembered(holder: Any, *arguments: Any, **options: Any) -> Any:
        kept = vars(holder).setdefault(f"_{function.__module__}.{function.__qualname__}", {})
        key = (arguments, *options.items())
        if key in kept:
            kept[key] = kept.pop(key)  # It moves to the end, so that the least recently used goes first.
        else:
            kept[key] = freeze(function(holder, *arguments, **options))
        if len(kept) > _KEPT:
            del kept[next(iter(kept))]
        return _lent(kept[key])

    return cast(Function, remembered)


class summary[Value]:
    """A cached property whose value no caller can change for the next one."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self._name = f"_{compute.__name__}"
        self.__doc__ = compute.__doc__

    def __get__(self, holder: Any, owner: type | None = None) -> Value:
        if holder is None:
            return cast(Value, self)
        if self._name not in vars(holder):
            vars(holder)[self._name] = freeze(self._compute(holder))
        return _lent(vars(holder)[self._name])


def freeze[Value](value: Value) -> Value:
    """Make an array read-only, or the arrays of a sparse matrix or of ragged lists."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, Ragged):
        freeze_fields(value)
    elif sparse.issparse(value) and hasattr(value, "sum_duplicates"):
        value.sum_duplicates()  # SciPy would do this later, in place.
        freeze_fields(value)
    return value


def freeze_fields(holder: object) -> None:
    """Apply `freeze` to each attribute of an object."""
    for value in vars(holder).values():
        freeze(value)


def _lent[Value](value: Value) -> Value:
    """A matrix gets a new shell around the same arrays, since `matrix.data = …` would replace them for everyone."""
    return copy.copy(value) if sparse.issparse(value) else value
