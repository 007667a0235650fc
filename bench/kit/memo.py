"""Work that tuning trials share. They run in one process, on the same log."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_KEPT = 2
_Function = TypeVar("_Function", bound=Callable[..., Any])


def once_per_log(function: _Function) -> _Function:
    """Keep the latest results with the first argument, such as a log or lists, for as long as that lives.

    The other arguments must be hashable, and nobody may change a result.
    """

    @wraps(function)
    def remembered(holder: Any, *arguments: Any, **options: Any) -> Any:
        kept = vars(holder).setdefault(f"_{function.__module__}.{function.__qualname__}", {})
        key = (arguments, *options.items())
        kept[key] = kept.pop(key) if key in kept else function(holder, *arguments, **options)
        if len(kept) > _KEPT:
            del kept[next(iter(kept))]
        return kept[key]

    return cast(_Function, remembered)
