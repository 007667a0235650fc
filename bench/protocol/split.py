"""A dataset, cut by a protocol into training, validation and test rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.data.log import UNDATED
from bench.errors import InputError
from bench.kit.checkins import Checkins
from bench.plugins import blaming
from bench.protocol.numbering import number_rows
from bench.protocol.protocol import MAX_FOLDS, Protocol, ProtocolKey, Targets
from bench.protocol.rows import PART_NAMES, TEST, TRAIN, UNUSED, VALIDATION, Rows, Step
from bench.protocol.tasks import Task


@dataclass(frozen=True, eq=False)
class Split:
    """It holds plain data alone, since it travels to the processes that fit models."""

    protocol: ProtocolKey
    method: str
    targets: Targets
    log: Checkins
    """The rows of all three parts, in order of time."""
    part: np.ndarray
    """Each row's part. Under a protocol that cuts at one moment, the parts follow each other."""
    place: np.ndarray
    """Each row's POI as the dataset numbers it, which also tells apart those outside the catalogue."""
    dataset_rows: np.ndarray
    """Where each row stands in the dataset's log."""
    steps: list[Step]
    looks_ahead: bool

    def rows(self, part: int) -> np.ndarray:
        return np.flatnonzero(self.part == part)

    def rows_through(self, part: int) -> np.ndarray:
        """The rows of this part and of the earlier ones."""
        return np.flatnonzero(self.part <= part)

    def through(self, part: int) -> Checkins:
        """The log without the later parts, and without the ids of users who appear only in those."""
        log = self.log.take(self.rows_through(part))
        user_ids = log.vocabulary.user_ids[: log.user.max() + 1]
        return replace(log, vocabulary=replace(log.vocabulary, user_ids=user_ids))

    def first_row(self, part: int) -> int:
        """Where a part begins in `through(part)`."""
        return int(np.argmax(self.part[self.part <= part] == part))

    @property
    def test_start(self) -> int:
        """The time of the first test row."""
        return int(self.log.time[self.first_row(TEST)])

    @cached_property
    def is_return(self) -> np.ndarray:
        """Whether each row's user had been to its place before."""
        return pd.Index(self._visit).duplicated()

    @cached_property
    def is_known_place(self) -> np.ndarray:
        """Whether each row's user has been to its place in an earlier part, or earlier in the same one."""
        by_part = np.argsort(self.part, kind="stable")
        is_known = np.empty(len(by_part), bool)
        is_known[by_part] = pd.Index(self._visit[by_part]).duplicated()
        return is_known

    @property
    def _visit(self) -> np.ndarray:
        """A number for each row's pair of user and place."""
        return self.log.user * (int(self.place.max()) + 1) + self.place


def make_splits(dataset: Dataset, protocol: Protocol, task: Task) -> list[Split]:
    """One for each fold. `protocol` has been applied to this dataset and task."""
    rows = Rows(dataset, task)
    with blaming(f"The protocol {protocol.name}"):
        for apply_filter in protocol.filters:
            apply_filter(rows)
        parts = protocol.split(rows)
    folds = _as_folds(parts, len(rows), protocol.name)
    key = ProtocolKey(
        name=protocol.name,
        min_poi_checkins=protocol.min_poi_checkins,
        target_time=protocol.target_time,
        core=protocol.core,
        negatives=protocol.negatives,
        folds=len(folds),
        split_digest="" if protocol.follows_from_checkins else _digest_of(protocol, rows, folds),
    )
    return [_make_split(rows, part, protocol, key) for part in folds]


def remarks_on_unused_data(dataset: Dataset, protocol: Protocol) -> list[str]:
    """What to tell the user about the data that this protocol leaves out."""
    remarks = []
    undated = np.count_nonzero(dataset.log.friend_time == UNDATED)
    if undated and not (dataset.keeps_friends or protocol.keeps_undated_friends):
        remarks.append(
            f"The {protocol.name} protocol leaves out {undated:,} friendships that have no date, since they may stem "
            "from visits in the test period. If you know that they are older, give --friends-before DATE."
        )
    if dataset.log.part is not None and not protocol.uses_split_column:
        remarks.append(
            f"'{dataset.name}' comes with a `split` of its own, which the {protocol.name} protocol does not use. "
            "To use it, give --protocol given."
        )
    return remarks


def _as_folds(parts: Any, n_rows: int, name: str) -> list[np.ndarray]:
    """What a splitter has returned, checked, as one array of parts for each fold."""
    usage = f"The `split` of the protocol {name} must give TRAIN, VALIDATION, TEST or UNUSED for each of its rows"
    try:
        folds = np.atleast_2d(np.asarray(parts))
    except ValueError as error:
        raise InputError(f"{usage}, but its folds differ in length.") from error
    if folds.ndim != 2 or folds.shape[1] != n_rows:
        raise InputError(f"{usage}, but it gave the shape {np.shape(parts)} for {n_rows:,} rows.")
    if folds.dtype.kind not in "iu":
        raise InputError(f"{usage}, but it gave values such as {folds.flat[0]!r}.")
    if folds.min() < TRAIN or folds.max() > UNUSED:
        raise InputError(f"{usage}, but it gave numbers from {folds.min()} to {folds.max()}.")
    if len(folds) > MAX_FOLDS:
        raise InputError(f"The protocol {name} makes {len(folds):,} folds, and the limit is {MAX_FOLDS}.")
    return list(folds.astype(np.int8))


def _digest_of(protocol: Protocol, rows: Rows, folds: list[np.ndarray]) -> str:
    trajectory = rows.dataset.log.trajectory if protocol.uses_trajectory_ids else None
    return digest(rows.index, *folds, trajectory, vars(protocol.targets))


def _make_split(rows: Rows, part: np.ndarray, protocol: Protocol, key: ProtocolKey) -> Split:
    dataset = rows.dataset
    steps = list(rows.steps)
    is_used = part != UNUSED
    index, part = rows.index[is_used], part[is_used]
    if not is_used.all():
        steps.append(Step("check-ins that the split leaves unused", int((~is_used).sum()), len(index)))
    sizes = np.bincount(part, minlength=len(PART_NAMES))
    if not sizes.all():
        raise InputError(
            f"'{dataset.name}' is too small to split: the {PART_NAMES[sizes.argmin()]} part of its "
            f"{len(index):,} check-ins would be empty under {key.title}. It needs more, at more distinct times."
        )
    log, _ = number_rows(dataset, index, part, protocol)
    return Split(
        protocol=key,
        method=protocol.method or protocol.summary,
        targets=protocol.targets,
        log=log,
        part=part,
        place=dataset.log.poi[index],
        dataset_rows=index,
        steps=steps,
        looks_ahead=protocol.looks_ahead or _parts_overlap(log.time, part),
    )


def _parts_overlap(time: np.ndarray, part: np.ndarray) -> bool:
    """Whether a model is fitted or chosen on a row that is later than one that it is then measured on."""
    return any(time[part < later].max() > time[part == later].min() for later in (VALIDATION, TEST))
