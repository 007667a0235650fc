"""Hashes of source code, read without running it. Comments, docstrings and layout don't count."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bench.data.hashing import digest
from bench.errors import InputError
from bench.registry.specs import ModelSpec

_SHARED = [Path(__file__).parent.parent / package for package in ("data", "protocol", "kit", "evaluate", "registry")]


def hash_of_source(file: Path) -> str:
    return _read(file)[0].hex()[:16]


def fingerprint(spec: ModelSpec) -> str:
    """A hash of the model's file, and of the local modules that its `import` statements name."""
    if spec.packed:
        return spec.packed.digest
    return digest([hash_of_source(file) for file in local_files(spec)])


@cache
def shared_fingerprint() -> str:
    """A hash of the text of the packages that every job runs. It tells installs apart, and is in no result's key."""
    return digest([file.read_text("utf-8") for folder in _SHARED for file in sorted(folder.rglob("*.py"))])


def local_files(spec: ModelSpec) -> list[Path]:
    """The model's file, and all that it imports from its own package or folder, directly or not."""
    files = [] if spec.packed else [spec.file]
    for file in files:
        for level, parts in _read(file)[1]:
            if level:
                found = _files_of(file.parents[level - 1], parts)
            else:
                found = (each for root in _roots(spec, parts[0]) for each in _files_of(root, parts))
            files += [each for each in dict.fromkeys(found) if each not in files]
    return files


def _roots(spec: ModelSpec, package: str) -> tuple[Path, ...]:
    """The folders in which an absolute import of `package` counts as the model's own code."""
    if spec.search_path:
        return () if package == "bench" else spec.search_path
    depth = spec.module.count(".") + (spec.file.name == "__init__.py")
    return (spec.file.parents[depth],) if package == spec.module.partition(".")[0] else ()


def _files_of(folder: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    """The files that importing a dotted name from `folder` would run."""
    for depth in range(len(parts) + 1):
        path = folder.joinpath(*parts[:depth])
        modules = [path.with_name(f"{path.name}.py")] if depth else []
        yield from (file for file in [path / "__init__.py", *modules] if file.is_file())


def _read(file: Path) -> tuple[bytes, list[tuple[int, tuple[str, ...]]]]:
    try:
        return _analyse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from error


@cache
def _analyse(source: bytes) -> tuple[bytes, list[tuple[int, tuple[str, ...]]]]:
    """The hash of a source's statements, and its imports as (level, dotted name)."""
    words: list[str] = []
    imports: list[tuple[int, tuple[str, ...]]] = []

    def spell(node: ast.AST) -> None:
        """Empty fields are left out, since each version of Python adds some."""
        if isinstance(node, ast.Import):
            imports.extend((0, tuple(alias.name.split("."))) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            imports.extend((node.level, (*module, alias.name)) for alias in node.names)
        words.append(type(node).__name__)
        for name in node._fields:
            value = getattr(node, name, None)
            if name == "is_lazy" and not value:
                continue
            for each in value if isinstance(value, list) else () if value is None else (value,):
                if not isinstance(each, ast.AST):
                    words.append(f"{name}={each!a}")
                elif not _is_docstring(each):
                    words.append(name)
                    spell(each)
        words.append(")")

    spell(ast.parse(source))
    return hashlib.sha256(" ".join(words).encode()).digest(), imports


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
