"""Where a command's tables go, and in which format."""

from collections.abc import Sequence
from pathlib import Path

from bench.cache import write_bytes
from bench.errors import unknown_name
from bench.report.console import make_console, printable
from bench.report.formats import FORMATS, SUFFIXES
from bench.report.sheet import Sheet
from bench.report.terminal import print_sheet


def check_format(wanted: str | None, to: Path | None) -> str:
    name = (wanted or SUFFIXES.get(to.suffix.lower() if to else "", "terminal")).lower()
    name = SUFFIXES.get(f".{name}", name)
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    return name


def show_sheets(sheets: Sequence[Sheet], wanted: str | None, to: Path | None) -> None:
    name = check_format(wanted, to)
    if to is not None:
        # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
        write_file(to, f"{FORMATS[name](sheets)}\n".encode("utf-8-sig" if name == "csv" else "utf-8"))
    elif name == "terminal":
        for sheet in sheets:
            print_sheet(make_console(), sheet)
    else:
        print(printable(FORMATS[name](sheets), keeps_lines=True))


def write_file(path: Path, content: bytes) -> None:
    write_bytes(path, content)
    make_console(stderr=True).print(f"Wrote {path}.")
