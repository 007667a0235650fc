"""The user's cache folder, and writing files so that no reader sees half of one."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from bench.errors import InputError


def cache_dir() -> Path:
    """Where downloads and text vectors are kept."""
    return Path(os.environ.get("POIMARK_CACHE") or platformdirs.user_cache_dir("poimark"))


@contextmanager
def atomic_write(path: Path, is_private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole and on disk.

    It keeps the permissions of the file that it replaces. A new private file can be read by its owner alone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch(0o600 if is_private else 0o666)
        with partial.open("wb") as file:
            if path.is_file():
                copy_permissions(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def copy_permissions(source: Path, target: Path) -> None:
    """Give a file another's mode, and its group and owner as far as this user may."""
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    if hasattr(os, "chown"):
        try:
            os.chown(target, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # They were the rights of another group.
    with suppress(PermissionError):  # Some file systems have no modes.
        target.chmod(mode)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file that the user asked for, atomically."""
    try:
        with atomic_write(path.expanduser()) as file:
            file.write(content)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from error
