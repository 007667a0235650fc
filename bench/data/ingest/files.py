"""Opening a file that may be compressed."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa

from bench.errors import InputError

HEADER_WITHIN_ROWS = 20
MAX_LINE_BYTES = 16 << 20
_SAMPLE_BYTES = 1 << 20


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name the table or its folder.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _only_member,
}


def format_suffix(path: Path) -> str:
    """`.csv` for `visits.CSV.gz`."""
    if path.suffix.lower() == ".zip":
        with _failures(path), _only_member(path) as member:
            return Path(member.name).suffix.lower()
    return _uncompressed(path).suffix.lower()


def stem_of(path: Path) -> str:
    return _uncompressed(path).stem


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    with _failures(path), io.BufferedReader(_OPENERS.get(path.suffix.lower(), io.FileIO)(path)) as file:
        yield file


def encoding_of(path: Path) -> str:
    """Judged on the first stretch that is not plain ASCII, so that a large file is never held whole."""
    with opened(path) as file:
        sample = next((each for each in _stretches(file, path) if not each.isascii()), b"")
    sample = sample.removesuffix(b"\n" * (len(sample) % 2))  # In UTF-16, that is half a character.
    found = charset_normalizer.from_bytes(sample, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"])
    if not found:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Latin-1. Name its encoding, as in --encoding gbk, "
            "or save it as UTF-8."
        )
    # Other text is hardly ever valid UTF-8, but the library's score may still prefer a garbled reading.
    return max(found, key=lambda match: match.encoding == "utf_8").encoding


def file_beside(path: Path, part: str, pattern: str) -> Path | None:
    """The file in the same folder whose name is this one's, with `part` replaced by something of that pattern."""
    found = re.search(part, path.name, re.IGNORECASE)
    if found is None:
        return None
    wanted = re.escape(path.name[: found.start()]) + pattern + re.escape(path.name[found.end() :])
    others = (each for each in sorted(path.parent.iterdir()) if each.is_file())
    return next((each for each in others if re.fullmatch(wanted, each.name, re.IGNORECASE)), None)


def lines_of(path: Path) -> Iterator[bytes]:
    """The file's lines. A small compressed file can hold one of many gigabytes, which is refused before it is read."""
    with opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
            if len(line) > MAX_LINE_BYTES:
                raise InputError(f"{path}, line {number}: it has over {MAX_LINE_BYTES >> 20} MB, which is the limit.")
            yield line


def _stretches(file: io.BufferedReader, path: Path) -> Iterator[bytes]:
    unbroken_bytes = 0
    while stretch := file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES):
        unbroken_bytes = 0 if b"\n" in stretch or b"\r" in stretch else unbroken_bytes + len(stretch)
        if unbroken_bytes > MAX_LINE_BYTES:
            raise InputError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB, which is the limit.")
        yield stretch


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


@contextmanager
def _failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
