"""Consoles and tables, set up alike for every command."""

import re
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table


def make_console(stderr: bool = False, file: TextIO | None = None) -> Console:
    """A console that takes no string for markup, since many come from users."""
    return Console(stderr=stderr, file=file, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Without the characters that would steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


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
