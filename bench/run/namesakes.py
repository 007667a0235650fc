"""Two users' files of one name, such as `alice/net.py` and `bob/net.py`, are two models."""

from pathlib import Path

from bench.registry.files import are_unchanged
from bench.run.contestants import Contestant
from bench.run.records import Result, Tuning
from bench.run.store import Store


def is_namesake(record: Result | Tuning, model: Contestant) -> bool:
    """Whether the record was made by another file that still exists. A moved or copied model is the same model."""
    if not (record.source and model.source) or record.source == model.source:
        return False
    is_copy = bool(record.files) and are_unchanged(record.files, model.entry)
    return Path(record.source).is_file() and not is_copy


def label_among_namesakes(label: str, model: Contestant, store: Store) -> str:
    """The label, with as much of the file's folder as it takes to keep the row of a namesake."""
    if not model.source:
        return label
    results = [result for board in store.boards() for result in store.results(board, model.entry.name)]
    latest = {result.label: result for result in sorted(results, key=lambda result: result.recorded)}
    folders = model.entry.file.parent.parts
    longer = (", ".join(filter(None, [label, "/".join(folders[-count:])])) for count in range(1, len(folders) + 1))
    return next((each for each in [label, *longer] if not (each in latest and is_namesake(latest[each], model))), label)
