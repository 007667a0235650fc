"""Tables of separated text."""

import csv
import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench.data.ingest.cells import LINES_SHOWN, MAX_FIELD_BYTES, Cells
from bench.data.ingest.columns import Header, Layout
from bench.data.ingest.files import HEADER_WITHIN_ROWS, encoding_of, opened
from bench.data.reading import Fault
from bench.errors import InputError

_SEPARATORS = ",\t;|"
_BLOCK_BYTES = 4 << 20


def read_delimited(path: Path, layout: Layout) -> Cells:
    encoding = layout.encoding or encoding_of(path)
    header, separator, line = find_header(path, layout, encoding)
    if header.known and header.known.encoding and not layout.encoding:
        encoding = header.known.encoding
    cells = _split_text(path, encoding, separator, header, line)
    if not (layout.encoding or encoding.startswith("utf") or (header.known and header.known.encoding)):
        cells.remarks.append(
            f"{path.name} is not Unicode, and was read as Windows-1252. If its names look garbled, name its "
            "encoding, as in --encoding gbk or --encoding cp1250."
        )
    return cells


def find_header(path: Path, layout: Layout, encoding: str) -> tuple[Header, str, int]:
    """The columns, the separator, and the line of the header, which is 0 if the table has none."""
    with opened(path) as file:
        text = io.TextIOWrapper(file, encoding, errors="replace")
        lines = [text.readline(10 * MAX_FIELD_BYTES).lstrip("\ufeff") for _ in range(HEADER_WITHIN_ROWS)]
    rows = {separator: [_fields(line, separator) for line in lines] for separator in (*_SEPARATORS, " ")}
    filled = {separator: [row for row in each if any(row)] for separator, each in rows.items()}
    if layout.header:
        return layout.read_header(layout.header, str(path)), _separator_for(layout.header, filled, path), 0
    for number, separator in itertools.product(range(len(lines)), _SEPARATORS):
        if not layout.missing(names := rows[separator][number]):
            return layout.read_header(names, str(path)), separator, number + 1
    for known, separator in itertools.product(layout.known, ("\t", *rows)):
        if known.has_rows(filled[separator]):
            return replace(layout.read_header(known.header, str(path)), known=known), separator, 0
    raise layout.no_header((row for separator in _SEPARATORS for row in rows[separator]), str(path))


def _fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])


def _separator_for(names: Sequence[str], rows: Mapping[str, list[list[str]]], path: Path) -> str:
    """The one that gives most of the first rows a field for each name."""
    fitting = {separator: sum(len(row) == len(names) for row in each) for separator, each in rows.items()}
    best = max(fitting, key=fitting.__getitem__)
    if not fitting[best] and rows[best]:
        most = max(len(rows[separator][0]) for separator in _SEPARATORS if rows[separator])
        raise InputError(f"{path}, line 1: expected {len(names)} fields, {', '.join(names)}, but found {most}.")
    return best


def _split_text(path: Path, encoding: str, separator: str, header: Header, header_line: int) -> Cells:
    names, roles = header.columns, header.positions
    ragged: dict[int, int] = {}
    """By line, its number of fields; 0 for an empty one."""
    swallowed: list[int] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number] = row.actual_columns if row.text.strip(f" \t{separator}") else 0
        swallowed.append(row.text.strip().count("\n"))
        return "skip"

    def blocks() -> Iterator[Sequence[pa.Array]]:
        numbered = [str(at) for at in range(len(names))]
        with opened(path) as file:
            if not file.peek(1):
                return
            # Arrow numbers the rows only when it reads on one thread.
            reading = {"use_threads": False, "block_size": _BLOCK_BYTES, "encoding": encoding}
            parsing = {"newlines_in_values": True, "ignore_empty_lines": False, "invalid_row_handler": on_ragged}
            for batch in pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(column_names=numbered, skip_rows=header_line, **reading),
                pyarrow.csv.ParseOptions(delimiter=separator, **parsing),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(numbered, pa.string()), include_columns=list(map(str, roles.values()))
                ),
            ):
                yield batch.columns

    try:
        cells = Cells.gather(str(path), header, blocks(), header_line + 1)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if "Empty CSV" in str(error):
            raise InputError(f"{path} has no check-ins.") from error
        raise InputError(
            f"{path} is not a table in the encoding {encoding}, or has a quote left open: {error}"
        ) from error
    if ragged:
        lines = header_line + 1 + np.arange(len(cells.frame) + len(ragged))
        cells.frame.index = np.delete(lines, np.array(list(ragged)) - header_line - 1)
    if not (broken := [line for line, fields in ragged.items() if fields]):
        return cells.tidied()
    problem = f"expected {len(names)} fields but found {ragged[broken[0]]}"
    if any(swallowed):
        problem += ", after a quote that is left open"
    return cells.tidied([Fault(str(path), broken[:LINES_SHOWN], len(broken) + sum(swallowed), problem)])
