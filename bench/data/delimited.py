"""Tables of separated text."""

import csv
import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench.data.cells import LINES_SHOWN, MAX_FIELD_BYTES, Cells
from bench.data.columns import Layout
from bench.data.files import HEADER_WITHIN_ROWS, encoding_of, opened
from bench.data.reading import Fault
from bench.errors import InputError

_SEPARATORS = ",\t;|"
_BLOCK_BYTES = 4 << 20


def read_delimited(path: Path, layout: Layout) -> Cells:
    encoding = encoding_of(path)
    with opened(path) as file:
        text = io.TextIOWrapper(file, encoding, errors="replace")
        lines = [text.readline(10 * MAX_FIELD_BYTES).lstrip("\ufeff") for _ in range(HEADER_WITHIN_ROWS)]
    rows = {
        (number, separator): next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        for (number, line), separator in itertools.product(enumerate(lines, start=1), _SEPARATORS)
    }
    for (number, separator), names in rows.items():
        if not layout.missing(names):
            return split_text(path, encoding, separator, names, layout.assign(names, str(path)), number)
    if layout.headerless:
        return read_headerless(path, layout.headerless, encoding)
    raise layout.no_header(rows.values(), str(path))


def read_headerless(path: Path, roles: Sequence[str], encoding: str) -> Cells:
    """Separated by tabs."""
    return split_text(path, encoding, "\t", roles, {role: at for at, role in enumerate(roles)}, 0)


def split_text(
    path: Path, encoding: str, separator: str, names: Sequence[str], roles: Mapping[str, int], header_line: int
) -> Cells:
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
        cells = Cells.gather(str(path), {role: names[at] for role, at in roles.items()}, blocks(), header_line + 1)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if "Empty CSV" in str(error):
            raise InputError(f"{path} has no check-ins.") from error
        raise InputError(f"{path} is not a table in one encoding, or has a quote left open: {error}") from error
    if ragged:
        lines = header_line + 1 + np.arange(len(cells.frame) + len(ragged))
        cells.frame.index = np.delete(lines, np.array(list(ragged)) - header_line - 1)
    if not (broken := [line for line, fields in ragged.items() if fields]):
        return cells.tidied()
    problem = f"expected {len(names)} fields but found {ragged[broken[0]]}"
    if any(swallowed):
        problem += ", after a quote that is left open"
    return cells.tidied([Fault(str(path), broken[:LINES_SHOWN], len(broken) + sum(swallowed), problem)])
