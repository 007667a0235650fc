"""Compiling a function with Numba, with a cache on disk that never stands in the way of a run."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit(cache=True, **options)`. Where no cache can be kept, each process compiles anew."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        with suppress(RuntimeError):  # Numba finds no folder that it may write to.
            dispatcher._cache = _ForgivingCache(function)
        return dispatcher

    return decorate


class _ForgivingCache(FunctionCache):
    """Numba's own raises on a damaged file and on a full disk."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)
