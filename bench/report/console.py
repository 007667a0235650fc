"""Consoles and tables, set up alike for every command."""

import logging
import re
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


class _TextConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text, keeps_lines=True), **options)


def make_console(stderr: bool = False, file: TextIO | None = None) -> Console:
    """A console that takes no string for markup or for control codes, since many come from users."""
    return _TextConsole(stderr=stderr, file=file, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str, keeps_lines: bool = False) -> str:
    """The text, with the characters that would steer a terminal spelt out, as in `\\x1b`."""
    if not keeps_lines:
        text = re.sub(r"[\t\n\r]+", " ", text)
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], text)


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record), keeps_lines=True)


def plain_table(left: list[str], right: list[str]) -> Table:
    """A table with these left-aligned columns, then these right-aligned ones."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in left:
        table.add_column(name, no_wrap=True)
    for name in right:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def print_table(console: Console, table: Table) -> None:
    """At its full width: in a narrow window, a wrapped line is better than a cut number."""
    table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.print(table, crop=False)
