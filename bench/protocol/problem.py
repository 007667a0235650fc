"""A dataset, a protocol and a task make a problem for each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.errors import InputError
from bench.kit.checkins import Checkins
from bench.plugins import blaming
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.protocol import Protocol
from bench.protocol.rows import TEST, TRAIN, VALIDATION
from bench.protocol.split import Split, make_splits
from bench.protocol.targets import make_evaluation_set, next_poi_set, with_pairs
from bench.protocol.tasks import TASKS, Task


@dataclass(frozen=True, eq=False)
class Problem:
    """All that one fit needs."""

    task: Task
    """The task that is fitted for: `next`, or `topk`, which includes `ctr`."""
    split: Split
    train: Checkins
    validation: EvaluationSet
    test: EvaluationSet
    selection: EvaluationSet
    """What epochs and settings are chosen on. It is `validation`, unless that has only the last check-in of each
    trajectory. Those alone are too noisy, so this then has every position."""

    @cached_property
    def digest(self) -> str:
        """A hash of all that the model and the grader get. It stands for the data, the protocol and their code."""
        log = self.split.log
        part = self.split.part
        places = self.train.catalogue
        starts = [0, *np.cumsum(np.bincount(part)).tolist()]
        hashed = [[self.task.name, starts, log.n_users, log.openers_are_targets]]
        arrays = [log.user, log.poi, log.category, log.time, log.local_time, log.lat, log.lon, log.friends]
        catalogue = [places.lat, places.lon, places.category, places.category_names]
        asked = [array for each in (self.validation, self.selection, self.test) for array in each.arrays()]
        if (np.diff(part) < 0).any():
            asked.append(part)
        if log.given_openers is not None:
            asked.append(log.given_openers)
        return digest(*hashed, *arrays, *catalogue, *asked)


def make_problems(dataset: Dataset, protocol: Protocol, task_name: str) -> tuple[Problem, ...]:
    """One for each fold. Most protocols have one."""
    task = TASKS[TASKS[task_name].fitted_for]
    protocol = protocol.applied_to(dataset, task)
    return tuple(_make_problem(dataset, protocol, task, split) for split in make_splits(dataset, protocol, task))


def make_problem(dataset: Dataset, protocol: Protocol, task_name: str) -> Problem:
    """The problem of a protocol that has one fold."""
    (problem,) = make_problems(dataset, protocol, task_name)
    return problem


def digest_of_folds(folds: Sequence[Problem]) -> str:
    if len(folds) == 1:
        return folds[0].digest
    return digest([fold.digest for fold in folds])


def _make_problem(dataset: Dataset, protocol: Protocol, task: Task, split: Split) -> Problem:
    train = split.through(TRAIN)

    def held_out(part: int) -> EvaluationSet:
        evaluation_set = make_evaluation_set(dataset.name, split, train, task, part)
        if task.asks_for_new_pois:
            evaluation_set = with_pairs(evaluation_set, split, part)
        return _with_candidates(evaluation_set, protocol)

    validation = selection = held_out(VALIDATION)
    if protocol.targets.only_last_of_trajectory and not task.asks_for_new_pois:
        selection = _with_candidates(next_poi_set(split, train, VALIDATION, every_position=True), protocol)
    return Problem(task, split, train, validation, held_out(TEST), selection)


def _with_candidates(evaluation_set: EvaluationSet, protocol: Protocol) -> EvaluationSet:
    """Whatever the protocol chooses, a target in the catalogue is a candidate, and a masked place is not."""
    if protocol.candidates is None:
        return evaluation_set
    with blaming(f"The protocol {protocol.name}"):
        candidates = sparse.csr_array(protocol.candidates(evaluation_set), dtype=bool)
    shape = (len(evaluation_set.queries), evaluation_set.queries.log.n_pois)
    if candidates.shape != shape:
        raise InputError(f"The candidates of {protocol.name} have the shape {candidates.shape}, not {shape}.")
    if evaluation_set.masked is not None:
        candidates = candidates > evaluation_set.masked
    candidates = candidates + evaluation_set.target_matrix()
    candidates.sum_duplicates()
    return replace(evaluation_set, candidates=candidates)
