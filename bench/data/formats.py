"""Any kind of table, as text cells. Typed values are written out, so that one set of rules reads them all."""

import datetime
import itertools
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.cells import LINES_SHOWN, MAX_FIELD_BYTES, Cells
from bench.data.columns import Layout
from bench.data.delimited import read_delimited
from bench.data.files import HEADER_WITHIN_ROWS, MAX_LINE_BYTES, format_suffix, lines_of
from bench.data.reading import Fault
from bench.data.source import TableLike
from bench.errors import InputError

_BLOCK_ROWS = 50_000
_MAX_WORKBOOK_BYTES = 2 << 30
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def read_cells(table: TableLike, layout: Layout) -> Cells:
    if isinstance(table, pd.DataFrame):
        return _read_frame(table, layout)
    path = Path(table).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (suffix := format_suffix(path)) not in READERS:
        raise InputError(f"Cannot read {path}: save it as one of {', '.join(READERS)}.")
    return READERS[suffix](path, layout)


def json_records(path: Path, faults: list[Fault]) -> Iterator[dict[str, Any]]:
    """One for each line, with numbers as they were written; an empty one for a blank or broken line."""
    broken = []
    for number, line in enumerate(lines_of(path), start=1):
        try:
            record = _DECODER.decode(line.decode("utf-8").removeprefix("\ufeff")) if line.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            broken.append(number)
        yield record if isinstance(record, dict) else {}
    if broken:
        faults.append(Fault(str(path), broken[:LINES_SHOWN], len(broken), "this is not one JSON object in UTF-8"))


def record_cells(path: Path, records: Iterable[dict[str, Any]], names: dict[str, str]) -> Cells:
    def rows() -> Iterator[list[Any]]:
        for number, record in enumerate(records, start=1):
            row = [record.get(name) for name in names.values()]
            if any(type(value) is str and len(value) > MAX_FIELD_BYTES for value in row):
                raise InputError(
                    f"{path}, line {number}: a value has over {MAX_FIELD_BYTES:,} bytes, which is the limit."
                )
            yield row

    return Cells.gather(str(path), names, _blocks(rows()), 1)


def _read_json_lines(path: Path, layout: Layout) -> Cells:
    faults: list[Fault] = []
    # Only the names are kept, since a field that is not used may be large.
    first = itertools.islice(json_records(path, []), _BLOCK_ROWS)
    names = list(dict.fromkeys(name for record in first for name in record))
    if not names:
        raise InputError(f"{path} is not JSON Lines: it needs one object on each line.")
    chosen = {role: names[at] for role, at in layout.assign(names, str(path)).items()}
    return record_cells(path, json_records(path, faults), chosen).tidied(faults)


def _read_workbook(path: Path, layout: Layout) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    if _unpacked_bytes(path) > _MAX_WORKBOOK_BYTES:
        raise InputError(f"{path} unpacks to over {_MAX_WORKBOOK_BYTES >> 30} GB, which is the limit. Save it as CSV.")
    try:
        book = CalamineWorkbook.from_path(path)
        opened_sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in opened_sheets}
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from error
    tops = {name: [[_text(cell) for cell in row] for row in rows[:HEADER_WITHIN_ROWS]] for name, rows in sheets.items()}
    headers = {name: [at for at, row in enumerate(top) if not layout.missing(row)] for name, top in tops.items()}
    if not (fitting := [name for name in sheets if headers[name]]):
        raise layout.no_header(itertools.chain(*tops.values()), str(path))
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets '{fitting[0]}' and '{fitting[1]}' could both be meant. Keep one of them.")
    sheet, header = fitting[0], headers[fitting[0]][0]
    roles = layout.assign(names := tops[sheet][header], str(path))
    rows = ([row[at] for at in roles.values()] for row in sheets[sheet][header + 1 :])
    return Cells.gather(str(path), {role: names[at] for role, at in roles.items()}, _blocks(rows), header + 2).tidied()


def _unpacked_bytes(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, OSError):
        return 0  # The old `.xls` is not packed, and the reader reports a broken file.


def _read_parquet(path: Path, layout: Layout) -> Cells:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        names = file.schema_arrow.names
        chosen = {role: names[at] for role, at in layout.assign(names, str(path)).items()}
        _check_column_sizes(file.metadata, list(chosen.values()), path)
        batches = file.iter_batches(columns=list(chosen.values()))
        blocks = ([_typed_text(batch[name]) for name in chosen.values()] for batch in batches)
        return Cells.gather(str(path), chosen, blocks, 1).tidied()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error


def _check_column_sizes(metadata: Any, names: list[str], path: Path) -> None:
    """A column that unpacks to more than its values may have is refused before it is unpacked."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            allowed = MAX_FIELD_BYTES * column.num_values + MAX_LINE_BYTES
            if column.path_in_schema in names and column.total_uncompressed_size > allowed:
                name = column.path_in_schema
                raise InputError(f"{path}: a value of '{name}' has over {MAX_FIELD_BYTES:,} bytes, which is the limit.")


def _read_frame(frame: pd.DataFrame, layout: Layout) -> Cells:
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    names = list(map(str, frame.columns))
    roles = layout.assign(names, "the DataFrame")
    columns = [
        _object_text(column.astype(object).where(column.notna(), None))
        if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype)
        else _typed_text(pa.array(column))
        for column in (frame.iloc[:, at] for at in roles.values())
    ]
    return Cells.gather("the DataFrame", {role: names[at] for role, at in roles.items()}, [columns], 1).tidied()


def _blocks(rows: Iterator[Sequence[Any]]) -> Iterator[list[pa.Array]]:
    while block := list(itertools.islice(rows, _BLOCK_ROWS)):
        yield [_object_text(column) for column in zip(*block, strict=True)]


def _object_text(values: Iterable[Any]) -> pa.Array:
    texts = [value if type(value) is str else _text(value) for value in values]
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeError as error:
        raise InputError(f"The text {error.args[1][:60]!r} has half a character in it.") from error


def _typed_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type) or pa.types.is_duration(column.type):
        return _object_text(column.to_pylist())
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        # A blank turns a column of whole numbers into floats.
        if pc.all(pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**53))).as_py():
            column = column.cast(pa.int64())
    return column.cast(pa.large_string())


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case float() if value.is_integer():
            return str(int(value)) if abs(value) < 2**53 else f"{value:.14E}"
        case datetime.datetime():
            # Spreadsheets hold times as fractions of a day, which can fall a hair short of the second.
            return (value + datetime.timedelta(milliseconds=1)).isoformat(timespec="seconds")
        case list() | tuple():
            return "|".join(map(_text, value))
    return str(value)


READERS: dict[str, Callable[[Path, Layout], Cells]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json_lines),
    ".parquet": _read_parquet,
    **dict.fromkeys((".xlsx", ".xls", ".ods"), _read_workbook),
}
