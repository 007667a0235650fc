"""Noting the files that a user's model imports and opens, at the moment when its process does so."""

import os
import site
import sys
import sysconfig
import threading
import time
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any

import platformdirs

from bench.cache import cache_dir
from bench.registry.defaults import defaults_file
from bench.registry.files import HERE, MISSING, OURS, hash_of
from bench.registry.specs import ModelSpec, package_folders

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/lib", "/usr/lib", "/usr/share")
_BYPRODUCTS = ("__pycache__", ".egg-info", ".dist-info", ".nbi", ".nbc")


@cache
def watch(spec: ModelSpec) -> FileWatch:
    """Start to watch this process, before the model is imported. An audit hook stays until the process ends."""
    file_watch = FileWatch(spec)
    if not (spec.is_ours or spec.is_debugged):
        sys.addaudithook(file_watch.hear)
    return file_watch


class FileWatch:
    """It leaves out the standard library, installed packages, caches, and what the job itself has written."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._started = time.time()
        self._ours = package_folders()
        self._libraries = _library_folders()
        self._installed_package = _package_of(spec) if _is_within(spec.file, self._libraries) else None
        self._hashes: dict[Path, str] = {}
        self._relative: dict[str, Path] = {}
        self._state = threading.local()

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The audit hook."""
        if event not in ("open", "sqlite3.connect", "import") or getattr(self._state, "is_hashing", False):
            return
        given = arguments[1] if event == "import" else arguments[0]
        if not isinstance(given, str | bytes | os.PathLike):
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            return
        given = Path(os.fsdecode(given))
        if event == "import" and not given.name.endswith(tuple(EXTENSION_SUFFIXES)):
            return
        path = Path(os.path.abspath(given))  # noqa: PTH100 - `resolve` would hide a link that is moved.
        if not self._is_users(path):
            return
        if path.suffix == ".pyc" and path.parent.name == "__pycache__":
            # Python then reads the source. Cached bytecode would hide an edit made within the same second.
            raise FileNotFoundError(path)
        self._note(path)
        if not given.is_absolute():
            self._relative[given.as_posix()] = path

    def files(self) -> dict[str, str]:
        """The name and hash of each file that has been read so far."""
        hashes = {
            path: found for path, found in list(self._hashes.items()) if found != MISSING or not self._is_output(path)
        }
        files = {name: found for path, found in hashes.items() for name in self._names_of(path)}
        files |= {HERE + name: hashes[path] for name, path in list(self._relative.items()) if path in hashes}
        return dict(sorted(files.items()))

    def has_read(self, path: Path) -> bool:
        """Whether the process has opened this file, under any name."""
        return path.exists() and any(each.exists() and each.samefile(path) for each in list(self._hashes))

    def modules(self) -> list[ModuleType]:
        """The imported modules whose source is among the files."""
        sources = {str(path) for path in list(self._hashes)}
        modules = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
        own = [each for each in modules if os.path.normpath(vars(each).get("__file__") or "") in sources]
        return own + (self._spec.packed.namespaces() if self._spec.packed else [])

    def _note(self, path: Path) -> None:
        is_byproduct = any(part.endswith(_BYPRODUCTS) for part in path.parts)
        if path in self._hashes or is_byproduct or path == defaults_file(self._spec):
            return
        if path.suffix != ".py" and (os.path.isdir(path) or self._is_output(path)):  # noqa: PTH112 - It never raises.
            return
        self._state.is_hashing = True
        try:
            self._hashes[path] = hash_of(path)
        finally:
            self._state.is_hashing = False

    def _is_users(self, path: Path) -> bool:
        if _is_within(path, list(self._ours.values())):
            return path not in (folder / "__init__.py" for folder in self._ours.values())
        if self._installed_package and path.is_relative_to(self._installed_package):
            return True
        return not _is_within(path, self._libraries)

    def _is_output(self, path: Path) -> bool:
        """It is judged by its age, since compiled code such as `torch.save` writes files without Python's `open`."""
        try:
            return self._started <= path.stat().st_mtime <= time.time()
        except OSError, ValueError:
            return False

    def _names_of(self, path: Path) -> list[str]:
        for package, folder in self._ours.items():
            if path.is_relative_to(folder):
                return [f"{OURS}{package}/{path.relative_to(folder).as_posix()}"]
        own, *others = self._spec.search_path or [_package_of(self._spec)]
        if path.is_relative_to(own):
            return [self._from_model(path)]
        for folder in others:
            if path.is_relative_to(folder):
                return [self._from_model(path), HERE + path.relative_to(folder).as_posix()]
        return [path.as_posix()]

    def _from_model(self, path: Path) -> str:
        try:
            return Path(os.path.relpath(path, self._spec.file.parent)).as_posix()
        except ValueError:
            return path.as_posix()  # It is on another drive.


def _library_folders() -> list[Path]:
    installed = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")]
    installed += [*site.getsitepackages(), site.getusersitepackages()]
    caches = [str(cache_dir()), platformdirs.user_cache_dir()]
    return [Path(folder).absolute() for folder in (*installed, *caches, *_SYSTEM, str(Path(__file__).parents[1]))]


def _package_of(spec: ModelSpec) -> Path:
    """The folder of the model's top-level package, or its own folder if it is a file outside any package."""
    if spec.search_path:
        return spec.search_path[0]
    depth = spec.module.count(".") + (spec.file.name == "__init__.py")
    return spec.file.parents[depth - 1] if depth else spec.file


def _is_within(path: Path, folders: list[Path]) -> bool:
    text = str(path)
    return any(text.startswith(f"{folder}{os.sep}") for folder in folders)
