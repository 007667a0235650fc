"""From one part of a split to a task's queries and targets."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from bench.errors import InputError
from bench.kit.checkins import Checkins
from bench.kit.queries import Queries, training_queries
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.pairs import draw_pairs
from bench.protocol.rows import PART_NAMES, Step
from bench.protocol.split import Split
from bench.protocol.tasks import Task


@dataclass
class _HeldOut:
    """The rows of a part that are still targets, as positions in the log through that part."""

    rows: np.ndarray
    in_split: np.ndarray
    """The same rows, as positions in the split's whole log."""
    steps: list[Step] = field(default_factory=list)

    @classmethod
    def of(cls, split: Split, part: int) -> _HeldOut:
        visible = split.rows_through(part)
        rows = np.flatnonzero(split.part[visible] == part)
        return cls(rows, visible[rows])

    def drop(self, name: str, unwanted: np.ndarray) -> None:
        self.rows = self.rows[~unwanted]
        self.in_split = self.in_split[~unwanted]
        self.steps.append(Step(name, int(unwanted.sum()), len(self.rows)))


def make_evaluation_set(dataset_name: str, split: Split, train: Checkins, task: Task, part: int) -> EvaluationSet:
    """The set for ranking the whole catalogue, without the pairs of `ctr`."""
    if task.asks_for_new_pois:
        evaluation_set = new_poi_set(split, train, part)
        wanted = "a user's first visit"
        other_task = "next"
    else:
        evaluation_set = next_poi_set(split, train, part)
        wanted = "a later check-in of a user"
        other_task = "topk"
    if not (evaluation_set.poi < train.n_pois).any():
        raise InputError(
            f"The {PART_NAMES[part]} split of '{dataset_name}' is empty for the task {task.name}: no row in it is "
            f"{wanted} at a catalogue POI. Use more data, a lower --min-poi-checkins, or --task {other_task}."
        )
    return evaluation_set


def next_poi_set(split: Split, train: Checkins, part: int, every_position: bool = False) -> EvaluationSet:
    """One query for each target, which sees the log up to its user's check-in before it."""
    log = split.through(part)
    held_out = _HeldOut.of(split, part)
    rules = split.targets
    if rules.first_of_trajectory:
        held_out.drop("users' first check-ins", log.previous[held_out.rows] < 0)
    else:
        held_out.drop("trajectories' first check-ins", log.opens_trajectory[held_out.rows])
    if rules.only_last_of_trajectory and not every_position:
        continued = split.log.previous[~split.log.opens_trajectory]
        held_out.drop("all but trajectories' last check-ins", np.isin(held_out.in_split, continued))
    if not rules.unseen:
        samples, sample_pois = training_queries(train)
        is_seen = np.isin(log.user[held_out.rows], samples.user) & np.isin(log.poi[held_out.rows], sample_pois)
        held_out.drop("users or POIs in no training sample", ~is_seen)
    rows = held_out.rows
    queries = Queries.before(log, rows, split.protocol.target_time)
    return EvaluationSet(queries, np.arange(len(queries)), log.poi[rows], rows, steps=held_out.steps)


def new_poi_set(split: Split, train: Checkins, part: int) -> EvaluationSet:
    """One query for each user who goes somewhere new, answered from the training rows alone."""
    log = split.log
    held_out = _HeldOut.of(split, part)
    held_out.drop("returns to a place", split.is_known_place[held_out.in_split])
    if not split.targets.unseen:
        is_unseen = (log.user[held_out.in_split] >= log.n_users) | (log.poi[held_out.in_split] == log.n_pois)
        held_out.drop("users or POIs not seen in training", is_unseen)
    user, poi = log.user[held_out.in_split], log.poi[held_out.in_split]
    order = np.lexsort((poi, user))
    users, query = np.unique(user[order], return_inverse=True)
    return EvaluationSet(
        queries=Queries.after(train, users),
        query=query,
        poi=poi[order],
        rows=held_out.rows[order],
        masked=_visited(split, part - 1)[users],
        steps=held_out.steps,
    )


def with_pairs(evaluation_set: EvaluationSet, split: Split, part: int) -> EvaluationSet:
    """The set of new POIs, with the pairs that `ctr` scores."""
    users = evaluation_set.queries.user
    visited = _visited(split, part)[users]
    pairs = draw_pairs(split.log.catalogue, users, evaluation_set.query, evaluation_set.poi, visited)
    return replace(evaluation_set, pairs=pairs)


def _visited(split: Split, part: int) -> sparse.csr_array:
    """(all users, n_pois) who has been where in this part or an earlier one."""
    log = split.log
    rows = np.flatnonzero((split.part <= part) & (log.poi < log.n_pois))
    shape = (log.user.max() + 1, log.n_pois)
    return sparse.csr_array((np.ones(len(rows), bool), (log.user[rows], log.poi[rows])), shape=shape)
