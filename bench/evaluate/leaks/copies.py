"""A copy of a fitted model that can be asked anything, and leaves no trace in the original."""

import copy
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from bench.kit import Model

_CODE = (ModuleType, FunctionType, type, classmethod, staticmethod, property)


@contextmanager
def copy_of(model: Model, modules: Sequence[ModuleType], device: str) -> Iterator[Model]:
    """A copy of the model. Meanwhile, the variables of `modules` and of their classes are copies too.

    A model may keep a cache in any of these. They and the global random generators are put back afterwards.
    """
    owners: list[Any] = [*modules, *(each for module in modules for each in _classes_of(module))]
    originals = [_variables_of(owner) for owner in owners]
    copies: dict[int, Any] = {}
    twin = _copy(model, copies)
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    _clear_function_caches(owners)
    try:
        for owner, variables in zip(owners, originals, strict=True):
            _assign(owner, {name: _copy(value, copies) for name, value in variables.items()})
        with torch.random.fork_rng(devices=[] if device == "cpu" else [device]):
            yield twin
    finally:
        for owner, variables in zip(owners, originals, strict=True):
            _assign(owner, variables)
        _clear_function_caches(owners)
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """A deep copy that shares what cannot be copied, such as a lock, an open file or a pool of processes."""
    copied_before = len(copies)
    try:
        return copy.deepcopy(value, copies)
    except Exception:
        for half_made in list(copies)[copied_before:]:
            del copies[half_made]
        return _copy_in_parts(value, copies)


def _copy_in_parts(value: Any, copies: dict[int, Any]) -> Any:
    is_library = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    result: Any
    if isinstance(value, dict):
        result = copies[id(value)] = copy.copy(value)
        result.update({key: _copy(each, copies) for key, each in value.items()})
    elif isinstance(value, list):
        result = copies[id(value)] = []
        result.extend(_copy(each, copies) for each in value)
    elif hasattr(value, "__dict__") and not is_library and type(value).__new__ is object.__new__:  # type: ignore[comparison-overlap]
        result = copies[id(value)] = object.__new__(type(value))
        vars(result).update({name: _copy(each, copies) for name, each in vars(value).items()})
    else:
        result = copies[id(value)] = value
    return result


def _classes_of(module: ModuleType) -> list[type]:
    """Its plain classes and its models. Other metaclasses, such as those of settings and enums, guard their own."""
    defined = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    return [each for each in defined if type(each) is type or issubclass(each, Model)]


def _variables_of(owner: Any) -> dict[str, Any]:
    """Its data, without its code and Python's own attributes."""
    named = {name: value for name, value in vars(owner).items() if not name.startswith(("__", "_abc_"))}
    return {name: value for name, value in named.items() if not _is_code(value)}


def _is_code(value: Any) -> bool:
    return isinstance(value, _CODE) or hasattr(type(value), "__get__")


def _assign(owner: Any, variables: dict[str, Any]) -> None:
    for name in _variables_of(owner).keys() - variables.keys():
        delattr(owner, name)
    for name, value in variables.items():
        setattr(owner, name, value)


def _clear_function_caches(owners: list[Any]) -> None:
    for owner in owners:
        for value in list(vars(owner).values()):
            if hasattr(type(value), "cache_clear"):
                value.cache_clear()
