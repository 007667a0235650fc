"""JSON as records: one on each line, an array of them, GeoJSON's features, or a list inside an object."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.data.ingest.cells import LINES_SHOWN
from bench.data.ingest.files import HEADER_WITHIN_ROWS, MAX_LINE_BYTES, format_suffix, lines_of, opened
from bench.data.reading import Fault
from bench.errors import InputError

MAX_DOCUMENT_BYTES = 512 << 20
_MAX_DEPTH = 4
_NUMBERS_AS_WRITTEN: dict[str, Any] = {"parse_int": str, "parse_float": str, "parse_constant": lambda _: None}
_DECODER = json.JSONDecoder(**_NUMBERS_AS_WRITTEN)


def json_records(path: Path, faults: list[Fault], encoding: str | None = None) -> Iterator[dict[str, Any]]:
    """One for each line, with numbers as they were written; an empty one for a blank or broken line."""
    broken = []
    for number, line in enumerate(lines_of(path), start=1):
        try:
            record = _DECODER.decode(line.decode(encoding or "utf-8").removeprefix("\ufeff")) if line.strip() else {}
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            broken.append(number)
        yield record if isinstance(record, dict) else {}
    if broken:
        faults.append(Fault(str(path), broken[:LINES_SHOWN], len(broken), "this is not one JSON object in UTF-8"))


def is_one_document(path: Path) -> bool:
    """As opposed to JSON Lines."""
    with opened(path) as file:
        beginning = file.read(MAX_LINE_BYTES).removeprefix(b"\xef\xbb\xbf")
    lines = [line.strip() for line in beginning.split(b"\n", HEADER_WITHIN_ROWS)[:HEADER_WITHIN_ROWS] if line.strip()]
    if lines and lines[0].startswith(b"["):
        return True
    objects = sum(line.startswith(b"{") and line.endswith(b"}") for line in lines)
    return format_suffix(path) not in (".jsonl", ".ndjson") and objects < 2


def document_records(path: Path, encoding: str | None) -> list[dict[str, Any]]:
    with opened(path) as file:
        content = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path} is one JSON document of over {MAX_DOCUMENT_BYTES >> 20} MB, which is the limit. "
            "Save it as JSON Lines."
        )
    try:
        document = json.loads(content.decode(encoding) if encoding else content, **_NUMBERS_AS_WRITTEN)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is neither JSON nor JSON Lines: {error}.") from error
    records = max(_lists_of_objects(document), key=len, default=[document])
    if not all(isinstance(record, dict | None) for record in records):
        raise InputError(f"{path} must hold a list of objects, one for each row.")
    return [record or {} for record in records]


def flattened(record: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """Inner objects become columns such as `venue.id`. A GeoJSON feature's properties keep their own names."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if type(value) is not dict or depth == _MAX_DEPTH:
            flat[prefix + name] = value
        elif value.get("type") == "Point" and isinstance(value.get("coordinates"), list):
            flat[prefix + name] = f"POINT ({' '.join(map(str, value['coordinates']))})"
        elif name == "properties" and record.get("type") == "Feature":
            flat |= flattened(value, prefix, depth + 1)
        else:
            flat |= flattened(value, f"{prefix}{name}.", depth + 1)
    if record.get("type") == flat.get(f"{prefix}type") == "Feature":
        del flat[f"{prefix}type"]
    return flat


def _lists_of_objects(value: Any, depth: int = 0) -> Iterator[list[Any]]:
    if isinstance(value, list) and (depth == 0 or any(isinstance(each, dict) for each in value)):
        yield value
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for inner in value.values():
            yield from _lists_of_objects(inner, depth + 1)
