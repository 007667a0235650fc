"""The one kind of stored file: a NumPy archive without pickle, whose member `json` holds a format and fields."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from bench.cache import atomic_write
from bench.errors import InputError

DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error)
"""What reading a damaged file, or making a record of it, may raise."""


def write_archive(path: Path, version: int, fields: dict[str, Any], arrays: dict[str, Any], compress: bool) -> None:
    text = np.frombuffer(json.dumps({"format": version, **fields}).encode(), np.uint8)
    with atomic_write(path) as file:
        (np.savez_compressed if compress else np.savez)(file, json=text, **arrays)


def read_archive(path: Path, newest: int) -> tuple[dict[str, Any], dict[str, Any]]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    fields = json.loads(arrays.pop("json").tobytes())
    if (version := fields.pop("format")) > newest:
        raise InputError(f"{path} has format {version}, from a newer poimark. Upgrade poimark to read it.")
    return fields, arrays
