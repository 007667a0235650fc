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
from bench.run.records import Board, Result, Tuning, protocol_of

FORMAT_VERSION = 3
"""Formats 1 and 2 lack fields that have defaults. The functions here work out those that matter."""
_MAX_PINNED = 12


def read_board(path: Path) -> Board:
    fields, arrays = read_archive(path, FORMAT_VERSION)
    board = Board(**fields, **arrays)
    targets = len(board.query)
    has_every_query = targets > 0 and board.query.min() >= 0 and board.query.max() < len(board.user)
    has_every_slice = not board.slice_names or board.slices.shape == (len(board.slice_names), targets)
    if not (has_every_query and has_every_slice and board.reachable.shape == (targets,)):
        raise DamagedError("Its arrays do not fit each other.")
    return _with_unseen_apart(board)


def read_result(path: Path, board: Board) -> Result | None:
    """The result with the metrics that it was written with, or None if it belongs to another board."""
    fields, arrays = read_archive(path, FORMAT_VERSION)
    result = Result(**fields, **arrays)
    if result.board != board.id:
        return None
    _check_arrays(result, board)
    if not result.job_key and (board.target_time or not protocol_of(board).is_as_published):
        return replace(result, published={})  # Format 2 attached them under any options.
    return result


def read_tuning(path: Path) -> Tuning:
    fields, _ = read_archive(path, FORMAT_VERSION)
    tuning = Tuning(**fields)
    return tuning if "pinned" in fields else replace(tuning, pinned=_recover_pinned(tuning))


def metrics_of(result: Result, board: Board) -> dict[str, float]:
    """Today's metrics of the stored ranks or pair scores."""
    if result.threshold is not None:
        return ctr_metrics(result.answers, board.query, result.threshold)
    return ranking_metrics(board.task, result.answers, board.query)


def _with_unseen_apart(board: Board) -> Board:
    """Format 2 counted the targets outside the catalogue among the tail."""
    slices = dict(zip(board.slice_names, board.slices, strict=False))
    if "tail POI" not in slices or not (slices["tail POI"] & ~board.reachable).any():
        return board
    parted: dict[str, np.ndarray] = {}
    for name, held in slices.items():
        parted |= {name: held & board.reachable, "unseen POI": ~board.reachable} if name == "tail POI" else {name: held}
    kept = {name: held for name, held in parted.items() if held.any()}
    return replace(board, slice_names=list(kept), slices=np.array(list(kept.values())))


def _check_arrays(result: Result, board: Board) -> None:
    answers, targets = result.answers, len(board.query)
    if board.task == "ctr":
        is_whole = answers.shape == (targets, 4) and answers.dtype.kind == "f" and result.threshold is not None
    else:
        is_whole = answers.shape == (targets,) and answers.dtype.kind == "i"
        is_whole = is_whole and answers.min() >= 0 and answers.max() <= board.n_pois
    if result.beyond:
        is_whole = is_whole and result.user_sums.shape == (len(BY_USER), 2, len(np.unique(board.user)))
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
