"""Where a command's tables go, and in which format."""

from collections.abc import Sequence
from pathlib import Path

from bench.cache import write_bytes
from bench.errors import unknown_name
from bench.report.console import make_console, printable
from bench.report.formats import FORMATS, SUFFIXES
from bench.report.table import Table
from bench.report.terminal import show_in_terminal


def check_format(wanted: str | None, to: Path | None) -> str:
    name = (wanted or SUFFIXES.get(to.suffix.lower() if to else "", "terminal")).lower()
    name = SUFFIXES.get(f".{name}", name)
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    return name


def show_tables(tables: Sequence[Table], wanted: str | None, to: Path | None) -> None:
    name = check_format(wanted, to)
    if to is not None:
        # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
        write_file(to, f"{FORMATS[name](tables)}\n".encode("utf-8-sig" if name == "csv" else "utf-8"))
    elif name == "terminal":
        for table in tables:
            show_in_terminal(make_console(), table)
    else:
        print(printable(FORMATS[name](tables), keeps_lines=True))


def write_file(path: Path, content: bytes) -> None:
    write_bytes(path, content)
    make_console(stderr=True).print(f"Wrote {path}.")
