"""Finding the datasets, protocols and metrics that a folder of ours, or a user's file, defines."""

import importlib
import pkgutil
import runpy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.errors import InputError


def defined_in_package[Kind](package: str, kind: type[Kind]) -> list[Kind]:
    """Every object of this kind in the package's modules, alone or in a list. Adding one takes no other edit."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = [importlib.import_module(f"{package}.{each.name}") for each in found]
    values = [value for module in modules for name, value in vars(module).items() if not name.startswith("_")]
    listed = [each for value in values for each in (value if isinstance(value, list) else [value])]
    return [each for each in listed if isinstance(each, kind)]


def defined_in_file(path: str | Path, kind: str) -> dict[str, Any]:
    """Run a user's file, and return its variables. `kind` says what it is meant to hold, for messages."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no {kind} file {path}.")
    with blaming(f"The {kind} file {path}"):
        return runpy.run_path(str(path), run_name=f"_poimark_{kind}")


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Turn an exception in a user's code into a message that names the line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = str(Path(__file__).parent)
        theirs = [frame for frame in frames if not frame.filename.startswith((ours, "<frozen"))]
        where = f" in {theirs[0].filename}, line {theirs[0].lineno}" if theirs else ""
        raise InputError(f"{culprit} raised {type(error).__name__}{where}: {error}") from error
