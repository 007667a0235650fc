"""The files that a user's model depends on, each as a portable name and a hash of its contents.

A name is a path relative to the model's folder, or an absolute one for a file elsewhere. There are two prefixes.
`ours:` names a file of one of our models. `here:` names what was found through the working directory or `PYTHONPATH`,
which decides whether a run may reuse a result, but not whether a stored row is current.
"""

import hashlib
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from bench.data.hashing import digest
from bench.errors import InputError
from bench.registry.fingerprint import hash_of_source
from bench.registry.specs import ModelSpec, package_folders

OURS, HERE = "ours:", "here:"
MISSING = ""
_IMPORT_PATH = f"{HERE}$PYTHONPATH"


def hash_of(path: Path) -> str:
    """The hash of a file, or `MISSING`. In Python source, comments, docstrings and layout do not count."""
    try:
        if not path.is_file():
            return MISSING
        if path.suffix == ".py":
            return hash_of_source(path)
        return _hash_of_bytes(path)
    except InputError:
        return _hash_of_bytes(path)  # It is not valid Python.
    except OSError, ValueError:
        return MISSING


def import_path() -> dict[str, str]:
    """The entry for `PYTHONPATH`, under which the same import may find another file."""
    return {_IMPORT_PATH: digest(os.environ.get("PYTHONPATH", ""))}


def are_unchanged(files: Mapping[str, str], spec: ModelSpec) -> bool:
    """Whether each file still has the contents that were recorded."""
    return all(hash_of(_locate(name, spec)) == found for name, found in located(files).items())


def are_found_here(files: Mapping[str, str], spec: ModelSpec) -> bool:
    """Whether the files are unchanged, and a job that started now would find the same ones."""
    now = {name: hash_of(_locate(name, spec)) for name in files} | import_path()
    return all(now[name] == found for name, found in files.items())


def differing(files: Mapping[str, str], others: Mapping[str, str]) -> list[str]:
    """The files that both have read, with other contents. Two seeds need not read the same set of files."""
    return [name.removeprefix(HERE) for name, found in files.items() if others.get(name, found) != found]


def located(files: Mapping[str, str]) -> dict[str, str]:
    """The entries that mean the same from any working directory."""
    return {name: found for name, found in files.items() if not name.startswith(HERE)}


def _locate(name: str, spec: ModelSpec) -> Path:
    if name.startswith(HERE):
        return Path(name.removeprefix(HERE))
    if name.startswith(OURS):
        package, _, inner = name.removeprefix(OURS).partition("/")
        return package_folders().get(package, Path(package)) / inner
    return spec.file.parent / name


def _hash_of_bytes(path: Path) -> str:
    status = path.stat()
    if status.st_size < 1 << 24:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    return _hash_of_large_file(path.absolute(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=256)
def _hash_of_large_file(path: Path, state: tuple[int, ...]) -> str:
    """Every seed and row asks about the same file, which is read once for each state of it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
