"""Two users' files of one name, such as `alice/net.py` and `bob/net.py`, are two models."""

from pathlib import Path

from bench.registry.files import are_unchanged
from bench.run.records import Result, Tuning
from bench.run.resolving import ResolvedModel
from bench.run.store import Store


def is_namesake(record: Result | Tuning, model: ResolvedModel) -> bool:
    """Whether the record was made by another file that still exists. A moved or copied model is the same model."""
    if not (record.source and model.spec.source) or record.source == model.spec.source:
        return False
    is_copy = bool(record.files) and are_unchanged(record.files, model.spec)
    return Path(record.source).is_file() and not is_copy


def label_among_namesakes(label: str, model: ResolvedModel, store: Store) -> str:
    """The label, with as much of the file's folder as it takes to keep the row of a namesake."""
    if not model.spec.source:
        return label
    results = [result for test_set in store.test_sets() for result in store.results(test_set, model.spec.name)]
    latest = {result.label: result for result in sorted(results, key=lambda result: result.recorded)}
    folders = model.spec.file.parent.parts
    longer = (", ".join(filter(None, [label, "/".join(folders[-count:])])) for count in range(1, len(folders) + 1))
    return next((each for each in [label, *longer] if not (each in latest and is_namesake(latest[each], model))), label)
