"""Any kind of table, as text cells. Typed values are written out, so that one set of rules reads them all."""

import datetime
import itertools
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet
lazy from python_calamine import CalamineError, CalamineWorkbook

from bench.data.ingest.cells import MAX_FIELD_BYTES, Cells
from bench.data.ingest.columns import Header, Layout
from bench.data.ingest.delimited import read_delimited
from bench.data.ingest.documents import document_records, flattened, is_one_document, json_records
from bench.data.ingest.files import HEADER_WITHIN_ROWS, MAX_LINE_BYTES, format_suffix, opened
from bench.data.reading import Fault
from bench.data.source import TableLike
from bench.errors import InputError

_BLOCK_ROWS = 50_000
_MAX_WORKBOOK_BYTES = 2 << 30
_NO_TABLES = (".pdf", ".html", ".xml", ".pkl", ".py")


def read_cells(table: TableLike, layout: Layout) -> Cells:
    if isinstance(table, pd.DataFrame):
        return _read_frame(table, layout)
    path = Path(table).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    read = READERS.get(format_suffix(path), _read_any_text)
    if layout.header and read in (_read_json, _read_parquet):
        raise InputError(f"{path} names its own columns, so it takes no --header. Rename one with --column ROLE=NAME.")
    return read(path, layout)


def _read_any_text(path: Path, layout: Layout) -> Cells:
    """A file with another suffix, or none, may still be separated text."""
    with opened(path) as file:
        is_binary = b"\0" in file.read(1000)
    if is_binary or format_suffix(path) in _NO_TABLES:
        raise InputError(f"Cannot read {path}: save it as one of {', '.join(READERS)}.")
    return read_delimited(path, layout)


def record_cells(path: Path, records: Iterable[dict[str, Any]], header: Header) -> Cells:
    names = header.names

    def rows() -> Iterator[list[Any]]:
        for number, record in enumerate(records, start=1):
            row = [record.get(name) for name in names.values()]
            if any(type(value) is str and len(value) > MAX_FIELD_BYTES for value in row):
                raise InputError(
                    f"{path}, line {number}: a value has over {MAX_FIELD_BYTES:,} bytes, which is the limit."
                )
            yield row

    return Cells.gather(str(path), header, _blocks(rows()), 1)


def _read_json(path: Path, layout: Layout) -> Cells:
    faults: list[Fault] = []
    first: Iterable[dict[str, Any]]
    records: Iterable[dict[str, Any]]
    if is_one_document(path):
        first = records = document_records(path, layout.encoding)
    else:
        first = itertools.islice(json_records(path, [], layout.encoding), _BLOCK_ROWS)
        records = json_records(path, faults, layout.encoding)
    # Only the names are kept, since a field that is not used may be large.
    names: dict[str, None] = {}
    is_nested = False
    for record in first:
        flat = flattened(record) if dict in map(type, record.values()) else record
        names |= dict.fromkeys(flat)
        is_nested = is_nested or flat is not record
    if not names:
        raise InputError(f"{path} is not JSON Lines, nor a list of objects: it needs one object for each row.")
    header = layout.read_header(list(names), str(path))
    return record_cells(path, map(flattened, records) if is_nested else records, header).tidied(faults)


def _read_workbook(path: Path, layout: Layout) -> Cells:
    if _unpacked_bytes(path) > _MAX_WORKBOOK_BYTES:
        raise InputError(f"{path} unpacks to over {_MAX_WORKBOOK_BYTES >> 30} GB, which is the limit. Save it as CSV.")
    try:
        book = CalamineWorkbook.from_path(path)
        opened_sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in opened_sheets}
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from error
    tops = {name: [[_text(cell) for cell in row] for row in rows[:HEADER_WITHIN_ROWS]] for name, rows in sheets.items()}
    if layout.header:
        # The names stand in for a line above the first.
        tops = {
            name: [list(layout.header)] for name, rows in sheets.items() if rows and len(rows[0]) == len(layout.header)
        }
    headers = {name: [at for at, row in enumerate(top) if not layout.missing(row)] for name, top in tops.items()}
    if not (fitting := [name for name in headers if headers[name]]):
        raise layout.no_header(itertools.chain(*tops.values()), str(path))
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets '{fitting[0]}' and '{fitting[1]}' could both be meant. Keep one of them.")
    sheet, line = fitting[0], headers[fitting[0]][0]
    header = layout.read_header(tops[sheet][line], str(path))
    skipped = 0 if layout.header else line + 1
    rows = ([row[at] for at in header.positions.values()] for row in sheets[sheet][skipped:])
    return Cells.gather(str(path), header, _blocks(rows), skipped + 1).tidied()


def _unpacked_bytes(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, OSError:
        return 0  # The old `.xls` is not packed, and the reader reports a broken file.


def _read_parquet(path: Path, layout: Layout) -> Cells:
    try:
        file = pyarrow.parquet.ParquetFile(path)
        # A geometry in binary has a role's name, but no text.
        names = [f"{each.name} (binary)" if _is_wkb(each) else each.name for each in file.schema_arrow]
        header = layout.read_header(names, str(path))
        chosen = header.names
        _check_column_sizes(file.metadata, list(chosen.values()), path)
        batches = file.iter_batches(columns=list(chosen.values()))
        blocks = ([_typed_text(batch[name]) for name in chosen.values()] for batch in batches)
        return Cells.gather(str(path), header, blocks, 1).tidied()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error


def _is_wkb(column: pa.Field) -> bool:
    return column.name.lower().startswith("geom") and "binary" in str(column.type)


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
    header = layout.read_header(list(layout.header) if len(layout.header) == len(names) else names, "the DataFrame")
    columns = [
        _object_text(column.astype(object).where(column.notna(), None))
        if column.dtype == object or column.dtype.name in ("category", "geometry")
        else _typed_text(pa.array(column))
        for column in (frame.iloc[:, at] for at in header.positions.values())
    ]
    return Cells.gather("the DataFrame", header, [columns], 1).tidied()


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
    **dict.fromkeys((".csv", ".tsv", ".txt", ".inter", ".item", ".dyna", ".geo"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json", ".geojson"), _read_json),
    ".parquet": _read_parquet,
    **dict.fromkeys((".xlsx", ".xls", ".ods"), _read_workbook),
}
