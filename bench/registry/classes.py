"""A model that is given as a class, as from a notebook. It travels to a job's process by value."""

import hashlib
import io
import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from bench.errors import InputError
lazy from bench.kit import Model

_NOT_HASHED = ("__pydantic", "__signature__", "__firstlineno__", "__dict__", "__weakref__", "_abc_", "model_fields")


class PackedClass:
    """Two are equal if their code is, and that of all the functions, classes and variables that it names."""

    def __init__(self, model: type[Model]) -> None:
        self._model: type[Model] | None = model
        self._globals: list[object] = []
        try:
            # Annotations that are text can be resolved only here, where the notebook's names exist.
            self.settings = typing.get_type_hints(model)["settings"]
            with _by_value(model):
                self._packed = cloudpickle.dumps((model, self.settings))
                self.digest = _Hasher.digest_of((model, self.settings), model.__module__)
        except Exception as error:
            raise InputError(
                f"{model.__name__} cannot be sent to a process of its own: {type(error).__name__}: {error}. "
                "Move what it names from outside into `fit`, or put the class in a file and give that."
            ) from error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PackedClass) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __getstate__(self) -> dict[str, Any]:
        """It is unpacked on first use, once the process has begun to note the files that it imports."""
        return {"digest": self.digest, "_packed": self._packed, "_model": None, "_globals": []}

    def load(self) -> type[Model]:
        if self._model is None:
            self._model, self.settings = cloudpickle.loads(self._packed)
            self._globals = _namespaces_of(self._model)
        return self._model

    def namespaces(self) -> list[Any]:
        """The notebook's variables that came with it, which the leak guard treats as those of a module."""
        return self._globals


class _Namespace:
    """It stands in for a module whose variables came by value."""


class _Hasher(cloudpickle.Pickler):
    """It leaves out what differs when a cell is run again: file names, line numbers and the identities of classes."""

    module: str

    @classmethod
    def digest_of(cls, value: object, module: str) -> str:
        stream = io.BytesIO()
        hasher = cls(stream)
        hasher.module = module
        hasher.dump(value)
        return hashlib.sha256(stream.getbuffer()).hexdigest()[:16]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            arguments = (value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars)
            return tuple, ((value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments),)
        if isinstance(value, type) and value.__module__ in (self.module, "__main__"):
            members = {name: each for name, each in vars(value).items() if not name.startswith(_NOT_HASHED)}
            fields = repr(getattr(value, "model_fields", None))
            return str, (value.__qualname__,), (value.__bases__, members, fields)
        return super().reducer_override(value)


@contextmanager
def _by_value(model: type) -> Iterator[None]:
    """The class in memory is the one that is meant, even if its module could be imported, or has been edited."""
    module = sys.modules.get(model.__module__)
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _namespaces_of(model: type) -> list[object]:
    owners = [each for each in model.__mro__ if each.__module__ == model.__module__]
    methods = [each for owner in owners for each in vars(owner).values() if isinstance(each, FunctionType)]
    namespaces: list[object] = []
    for variables in {id(each.__globals__): each.__globals__ for each in methods}.values():
        variables.update({owner.__name__: owner for owner in owners})
        namespace = _Namespace()
        namespace.__dict__ = variables
        namespaces.append(namespace)
    return namespaces
