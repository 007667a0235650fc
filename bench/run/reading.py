"""Reading one stored record: checking that it is whole, and bringing it up from an earlier format."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.archive import DamagedError, read_archive
from bench.data.hashing import digest
from bench.evaluate.metrics.lists import BY_USER
from bench.protocol.protocol import ProtocolKey
from bench.protocol.tasks import TASKS
from bench.run.measuring import thresholds_of
from bench.run.records import Result, TestSet, Tuning, protocol_of

FORMAT_VERSION = 3
"""Formats 1 and 2 lack fields that have defaults. The functions here work out those that matter."""
_MAX_PINNED = 12


def read_test_set(path: Path) -> TestSet:
    fields, arrays = read_archive(path, FORMAT_VERSION)
    # Before this was recorded, only the papers' filters for `next` looked ahead.
    fields.setdefault("looks_ahead", (fields["protocol"], fields["task"]) == ("published", "next"))
    test_set = TestSet(**fields, **arrays)
    targets = len(test_set.query)
    has_every_query = targets > 0 and test_set.query.min() >= 0 and test_set.query.max() < len(test_set.user)
    has_every_slice = not test_set.slice_names or test_set.slices.shape == (len(test_set.slice_names), targets)
    has_every_fold = test_set.folds == 1 or test_set.fold.shape == test_set.user.shape
    if not (has_every_query and has_every_slice and has_every_fold and test_set.reachable.shape == (targets,)):
        raise DamagedError("Its arrays do not fit each other.")
    return _with_unseen_apart(test_set)


def read_result(path: Path, test_set: TestSet) -> Result | None:
    """The result with the metrics that it was written with, or None if it belongs to another test set."""
    fields, arrays = read_archive(path, FORMAT_VERSION)
    arrays[_answers_field(test_set.task)] = arrays.pop("answers")
    fields.setdefault("looks_ahead", test_set.looks_ahead)
    result = Result(**fields, **arrays)
    if result.board != test_set.id:
        return None
    _check_arrays(result, test_set)
    is_as_in_papers = protocol_of(test_set) == ProtocolKey("published", min_poi_checkins=1)
    if not result.job_key and not is_as_in_papers:
        return replace(result, published={})  # Format 2 attached them under any options.
    return result


def read_tuning(path: Path) -> Tuning:
    fields, _ = read_archive(path, FORMAT_VERSION)
    tuning = Tuning(**fields)
    return tuning if "pinned" in fields else replace(tuning, pinned=_recover_pinned(tuning))


def stored_arrays(record: TestSet | Result | Tuning) -> dict[str, np.ndarray]:
    """A result's file has one array `answers`, for its ranks or its pair scores."""
    if isinstance(record, Result):
        return {"answers": getattr(record, _answers_field(record.task)), "user_sums": record.user_sums}
    return {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}


def _answers_field(task: str) -> str:
    return "pair_scores" if TASKS[task].scores_pairs else "ranks"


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
    ranks = result.ranks
    scores = result.pair_scores
    targets = len(test_set.query)
    if TASKS[test_set.task].scores_pairs:
        has_thresholds = len(thresholds_of(result)) == test_set.folds
        is_whole = scores.shape == (targets, 4) and scores.dtype.kind == "f" and has_thresholds
    else:
        is_whole = ranks.shape == (targets,) and ranks.dtype.kind == "i"
        is_whole = is_whole and ranks.min() >= 0 and ranks.max() <= test_set.n_pois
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
    question = (tuning.data_digest, protocol_of(tuning).identity, tuning.code, tuning.preset)
    for count in range(min(len(constant), _MAX_PINNED) + 1):
        for pinned in map(dict, itertools.combinations(constant.items(), count)):
            if tuning.study.endswith(digest(*question, pinned)[:10]):
                return pinned
    return constant
