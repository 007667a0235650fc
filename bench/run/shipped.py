"""The results that ship with poimark."""

import importlib.util
from collections.abc import Iterable
from pathlib import Path

from bench.errors import InputError
from bench.run.records import TestSet
from bench.run.store import Store

_PACKAGE = "poimark_leaderboards"


def shipped_store() -> Store:
    spec = importlib.util.find_spec(_PACKAGE)
    if spec is None or spec.origin is None:
        raise InputError("The shipped leaderboards are not installed. In poimark's folder, run: pip install -e .")
    return Store(Path(spec.origin).parent)


def open_store(out: str | Path, with_shipped: bool) -> Store:
    return Store(out, shipped_store() if with_shipped else None)


def has_shipped(test_sets: Iterable[TestSet]) -> bool:
    """Whether rows ship for the queries of any of these."""
    shipped = shipped_store().test_sets() if importlib.util.find_spec(_PACKAGE) else []
    return any(test_set.asks_the_same_as(each) for test_set in test_sets for each in shipped)
