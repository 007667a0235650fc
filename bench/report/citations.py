"""BibTeX for a table. A model's entry has the model's name as its key, in a `references.bib` beside its file."""

import re
from collections.abc import Sequence
from pathlib import Path

from bench.data.registry import builtin_datasets
from bench.errors import InputError
from bench.registry import find_model
from bench.report.leaderboard import Leaderboard


def references_of(group: Sequence[Leaderboard]) -> dict[str, str]:
    """By key: those of the models, the data and the methods."""
    ours, found = _entries(Path(__file__)), dict[str, str]()
    for result in (row.first for each in group for row in each.rows):
        try:
            entries = _entries(find_model(result.source or result.model).file)
        except InputError:
            continue  # Its code is gone.
        key = result.model.partition(":")[0]
        found |= {key: entries[key]} if key in entries else {}
        found |= {"optuna": ours["optuna"]} if result.tuning else {}
    keys = [key for each in group for key in data_keys(each)] + ["randomisation", "confidence_set"]
    return found | {key: ours[key] for key in keys if key}


def data_keys(leaderboard: Leaderboard) -> Sequence[str]:
    spec = builtin_datasets().get(leaderboard.test_set.dataset)
    return spec.citations if spec and leaderboard.test_set.origin != "own data" else ()


def _entries(beside: Path) -> dict[str, str]:
    file = beside.with_name("references.bib")
    entries = re.split(r"^(?=@)", file.read_text("utf-8", "replace"), flags=re.M) if file.is_file() else []
    return {key[1]: entry.strip() for entry in entries if (key := re.match(r"@\w+\s*\{\s*([\w:.-]+)\s*,", entry))}
