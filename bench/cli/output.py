"""Where a command's tables go, and in which format."""

from collections.abc import Sequence
from pathlib import Path

from bench.cache import atomic_write
from bench.errors import InputError, unknown_name
from bench.report.console import make_console
from bench.report.formats import FORMATS, SUFFIXES
from bench.report.sheet import Sheet
from bench.report.terminal import print_sheet


def show_sheets(sheets: Sequence[Sheet], wanted: str | None, to: Path | None) -> None:
    name = (wanted or SUFFIXES.get(to.suffix.lower() if to else "", "terminal")).lower()
    name = SUFFIXES.get(f".{name}", name)
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    if to is not None:
        # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
        write_file(to, f"{FORMATS[name](sheets)}\n".encode("utf-8-sig" if name == "csv" else "utf-8"))
    elif name == "terminal":
        for sheet in sheets:
            print_sheet(make_console(), sheet)
    else:
        print(FORMATS[name](sheets))


def write_file(path: Path, content: bytes) -> None:
    try:
        with atomic_write(path.expanduser()) as file:
            file.write(content)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from error
    make_console(stderr=True).print(f"Wrote {path}.")
