"""Datasets by name. It imports nothing heavy, since `list` uses it."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from bench.data.spec import DatasetSpec
from bench.errors import InputError, unknown_name
from bench.plugins import defined_in_file, defined_in_package

DEMO = "demo"


@cache
def builtin_datasets() -> dict[str, DatasetSpec]:
    """Those that the files of the folder `builtin` define."""
    return {spec.name: spec for spec in defined_in_package("bench.data.builtin", DatasetSpec)}


def dataset_groups() -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for spec in builtin_datasets().values():
        for group in spec.groups:
            groups.setdefault(group, []).append(spec.name)
    return groups


def dataset_summaries() -> dict[str, str]:
    """A family such as `steps:CITY` has one line."""
    summaries = {re.sub(":.*", ":CITY", name): spec.summary for name, spec in builtin_datasets().items()}
    summaries[DEMO] = "A simulated city that needs no download"
    return summaries | {group: f"All of {', '.join(names)}" for group, names in dataset_groups().items()}


def is_builtin(name: str) -> bool:
    return _plain(name) in (DEMO, *builtin_datasets(), *dataset_groups())


def expand_groups[Name](names: Iterable[Name]) -> list[Name | str]:
    """The names, with each group's datasets in its place."""
    groups = dataset_groups()
    return [each for name in names for each in (groups.get(_plain(name), [name]) if isinstance(name, str) else [name])]


def find_dataset(name: str | Path) -> DatasetSpec | None:
    """By its name, or from a user's Python file. It is None for any other path."""
    if str(name).lower().endswith(".py"):
        found = [each for each in defined_in_file(name, "dataset").values() if isinstance(each, DatasetSpec)]
        if len(found) != 1 or is_builtin(found[0].name):
            raise InputError(f"{name} must define one bench.data.spec.DatasetSpec, with a name of its own.")
        return found[0]
    plain, known = _plain(str(name)), builtin_datasets()
    if plain in dataset_groups():
        raise InputError(
            f"'{name}' is several datasets, and this takes one. Choose from: {', '.join(dataset_groups()[plain])}."
        )
    family = [each for each in known if ":" in each and each.partition(":")[0] == plain.partition(":")[0]]
    if ":" in plain and family and plain not in known:
        raise unknown_name("dataset", plain, family)
    return known.get(plain)


def _plain(name: str) -> str:
    """`steps:São Paulo` is `steps:sao-paulo`."""
    family, colon, city = name.lower().partition(":")
    letters = "".join(each for each in unicodedata.normalize("NFKD", city) if not unicodedata.combining(each))
    return family + colon + re.sub(r"[\s_]+", "-", letters.strip())
