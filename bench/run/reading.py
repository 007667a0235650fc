"""Reading one stored record: checking that it is whole, and bringing it up from an earlier format."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.archive import DamagedError, read_archive
from bench.data.hashing import digest
from bench.evaluate.beyond import BY_USER
from bench.evaluate.metrics import ctr_metrics, ranking_metrics
from bench.run.records import Result, TestSet, Tuning, protocol_of

FORMAT_VERSION = 3
"""Formats 1 and 2 lack fields that have defaults. The functions here work out those that matter."""
_MAX_PINNED = 12


def read_test_set(path: Path) -> TestSet:
    fields, arrays = read_archive(path, FORMAT_VERSION)
    test_set = TestSet(**fields, **arrays)
    targets = len(test_set.query)
    has_every_query = targets > 0 and test_set.query.min() >= 0 and test_set.query.max() < len(test_set.user)
    has_every_slice = not test_set.slice_names or test_set.slices.shape == (len(test_set.slice_names), targets)
    if not (has_every_query and has_every_slice and test_set.reachable.shape == (targets,)):
        raise DamagedError("Its arrays do not fit each other.")
    return _with_unseen_apart(test_set)


def read_result(path: Path, test_set: TestSet) -> Result | None:
    """The result with the metrics that it was written with, or None if it belongs to another board."""
    fields, arrays = read_archive(path, FORMAT_VERSION)
    result = Result(**fields, **arrays)
    if result.board != test_set.id:
        return None
    _check_arrays(result, test_set)
    if not result.job_key and (test_set.target_time or not protocol_of(test_set).is_as_published):
        return replace(result, published={})  # Format 2 attached them under any options.
    return result


def read_tuning(path: Path) -> Tuning:
    fields, _ = read_archive(path, FORMAT_VERSION)
    tuning = Tuning(**fields)
    return tuning if "pinned" in fields else replace(tuning, pinned=_recover_pinned(tuning))


def metrics_of(result: Result, test_set: TestSet) -> dict[str, float]:
    """Today's metrics of the stored ranks or pair scores."""
    if result.threshold is not None:
        return ctr_metrics(result.answers, test_set.query, result.threshold)
    return ranking_metrics(test_set.task, result.answers, test_set.query)


def _with_unseen_apart(test_set: TestSet) -> TestSet:
    """Format 2 counted the targets outside the catalogue among the tail."""
    slices = dict(zip(test_set.slice_names, test_set.slices, strict=False))
    if "tail POI" not in slices or not (slices["tail POI"] & ~test_set.reachable).any():
        return test_set
    parted: dict[str, np.ndarray] = {}
    for name, held in slices.items():
        parted |= (
            {name: held & test_set.reachable, "unseen POI": ~test_set.reachable} if name == "tail POI" else {name: held}
        )
    kept = {name: held for name, held in parted.items() if held.any()}
    return replace(test_set, slice_names=list(kept), slices=np.array(list(kept.values())))


def _check_arrays(result: Result, test_set: TestSet) -> None:
    answers, targets = result.answers, len(test_set.query)
    if test_set.task == "ctr":
        is_whole = answers.shape == (targets, 4) and answers.dtype.kind == "f" and result.threshold is not None
    else:
        is_whole = answers.shape == (targets,) and answers.dtype.kind == "i"
        is_whole = is_whole and answers.min() >= 0 and answers.max() <= test_set.n_pois
    if result.beyond:
        is_whole = is_whole and result.user_sums.shape == (len(BY_USER), 2, len(np.unique(test_set.user)))
    if not is_whole:
        raise DamagedError("Its arrays do not fit its board.")


def _recover_pinned(tuning: Tuning) -> dict[str, Any]:
    """Format 2 kept the pinned settings only in a hash in the study's name. They are among the constant ones."""
    drawn = [trial["settings"] for trial in tuning.history if "settings" in trial]
    constant = {
        name: value for name, value in tuning.best_settings.items() if all(each.get(name) == value for each in drawn)
    }
    question = (tuning.data_digest, vars(protocol_of(tuning)), tuning.code, tuning.preset)
    for count in range(min(len(constant), _MAX_PINNED) + 1):
        for pinned in map(dict, itertools.combinations(constant.items(), count)):
            if tuning.study.endswith(digest(*question, pinned)[:10]):
                return pinned
    return constant
