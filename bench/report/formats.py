"""Tables as text to keep: Markdown, CSV, LaTeX and BibTeX."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from tabulate import tabulate

from bench.report.console import make_console
from bench.report.latex import latex_of
from bench.report.table import Column, Figure, Line, Table
from bench.report.terminal import show_in_terminal


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def _terminal(tables: Sequence[Table]) -> str:
    console = make_console(file=(text := io.StringIO()))
    for table in tables:
        show_in_terminal(console, table)
    return text.getvalue().strip("\n")


def _markdown(tables: Sequence[Table]) -> str:
    blocks = []
    for table in tables:
        headers = [_escaped(title) for title in (table.subject, *(column.full_title for column in table.columns))]
        alignment = ["left", *("right" for _ in table.columns)]
        rows = [
            [_markdown_title(line), *(_markdown_cell(each, line) for each in table.columns)] for line in table.lines
        ]
        if table.is_ranked:
            headers.insert(0, "#")
            alignment.insert(0, "right")
            rows = [[line.place, *row] for line, row in zip(table.lines, rows, strict=True)]
        words = (*table.absences, *table.notes, *table.legend, *table.footer)
        blocks += [
            f"### {_escaped(table.title)}",
            tabulate(rows, headers, "pipe", disable_numparse=True, colalign=alignment),
            "\n".join(f"- {_escaped(text)}" for text in words),
        ]
    return "\n\n".join(blocks)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~&$]|(?<!\w)_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _markdown_title(line: Line) -> str:
    return f"*{_escaped(line.title)}*" if line.is_aside else _escaped(line.starred_title)


def _markdown_cell(column: Column, line: Line) -> str:
    text, spread, figure = column.parts(line)
    if figure is None:
        return _escaped(text)
    if figure.place == 1:
        text = f"**{text}**"
    if spread:
        text += f" ±{spread}"
    return text + _escaped(figure.mark)


def _csv(tables: Sequence[Table]) -> str:
    """One table for all tables. A figure's spread, interval, p-value and mark get columns of their own."""
    records = [_csv_record(table, line) for table in tables for line in table.lines if not line.is_aside]
    filled = {name for record in records for name, cell in record.items() if cell not in (None, "")}
    names = [name for name in dict.fromkeys(name for record in records for name in record) if name in filled]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(spreadsheet_text, names))
    for record in records:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in map(record.get, names))
    return text.getvalue().removesuffix("\n")


def _csv_record(table: Table, line: Line) -> dict[str, Any]:
    record: dict[str, Any] = {**table.identity, table.subject: line.title}
    for column in filter(lambda column: column.in_csv, table.columns):
        name = column.full_title
        cell = column.cells.get(line.key)
        record[name] = cell
        if isinstance(cell, Figure):
            low, high = cell.interval or (None, None)
            more = {"sd": cell.spread, "low": low, "high": high, "p": cell.p, "mark": cell.mark}
            record |= {name: cell.value} | {f"{name} {part}": value for part, value in more.items()}
    return record | {"note": line.note}


def _bibtex(tables: Sequence[Table]) -> str:
    return "\n\n".join({key: spec for table in tables for key, spec in table.references.items()}.values())


def _latex(tables: Sequence[Table]) -> str:
    blocks = [latex_of(table) for table in tables]
    if references := _bibtex(tables):
        blocks.append(f"% For your .bib file. --format bibtex gives these alone.\n\\iffalse\n{references}\n\\fi")
    return "\n\n".join(blocks)


FORMATS: dict[str, Callable[[Sequence[Table]], str]] = {
    "terminal": _terminal,
    "markdown": _markdown,
    "csv": _csv,
    "latex": _latex,
    "bibtex": _bibtex,
}
SUFFIXES = {".txt": "terminal", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".bib": "bibtex"}
