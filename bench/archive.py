"""The one kind of stored file: a NumPy archive without pickle, whose member `json` holds a format and fields."""

import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bench.cache import atomic_write
from bench.errors import InputError


class DamagedError(ValueError):
    """The file is not what was written."""


DAMAGE = (OSError, ValueError, KeyError, TypeError)
"""What reading a damaged file, or making a record of it, may raise."""


def write_archive(path: Path, version: int, fields: dict[str, Any], arrays: dict[str, Any], compress: bool) -> None:
    with atomic_write(path) as file:
        dump_archive(file, version, fields, arrays, compress)


def dump_archive(file: BinaryIO, version: int, fields: dict[str, Any], arrays: dict[str, Any], compress: bool) -> None:
    text = np.frombuffer(json.dumps({"format": version, **fields}).encode(), np.uint8)
    (np.savez_compressed if compress else np.savez)(file, json=text, **arrays)


def read_archive(path: Path, newest: int) -> tuple[dict[str, Any], dict[str, Any]]:
    with path.open("rb") as file:
        try:
            arrays = _read_members(file)
        except MemoryError:
            raise
        except Exception as error:  # One wrong byte can raise nearly anything in zipfile and its decompressors.
            raise DamagedError(str(error)) from error
    fields = json.loads(arrays.pop("json").tobytes())
    if not isinstance(fields, dict):
        raise DamagedError("It has no fields.")
    if (version := fields.pop("format")) > newest:
        raise InputError(f"{path} has format {version}, from a newer poimark. Upgrade poimark to read it.")
    return fields, arrays


def _read_members(file: BinaryIO) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        # NumPy stops at the end of an array, which may be before the checksum has been compared.
        if damaged := archive.testzip():
            raise DamagedError(f"{damaged} fails its checksum.")
    file.seek(0)
    with np.load(file, allow_pickle=False) as members:
        return dict(members)
