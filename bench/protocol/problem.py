"""Each task's queries and targets, for validation and for test."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.errors import InputError
from bench.kit.checkins import Checkins
from bench.kit.queries import Queries, training_queries
from bench.kit.ragged import Ragged
from bench.protocol.negatives import Pairs, draw_pairs
from bench.protocol.options import Protocol
from bench.protocol.pipelines import PART_NAMES, TEST, TRAIN, VALIDATION, Step
from bench.protocol.split import Split, make_split


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """Queries with their targets. A model is given `queries` and nothing else of this."""

    queries: Queries
    query: np.ndarray
    """For each target, its query. Ascending."""
    poi: np.ndarray
    """For each target, its POI; `n_pois` if it is outside the catalogue, which is a miss for every model."""
    rows: np.ndarray
    """For each target, its row in the split's log."""
    masked: sparse.csr_array | None = None
    """(queries, n_pois) POIs that are left out of the ranking."""
    pairs: Pairs | None = None
    """For `ctr`."""
    steps: list[Step] = field(default_factory=list)
    """From the part's check-ins to these targets."""

    def sample(self, size: int) -> "EvaluationSet":
        """At most `size` queries, spread evenly."""
        if len(self.queries) <= size:
            return self
        return self.take(np.arange(size) * len(self.queries) // size)[0]

    def take(self, chosen: np.ndarray) -> tuple["EvaluationSet", np.ndarray]:
        """These queries, in this order, for ranking; and the positions that their targets have here."""
        targets = Ragged.from_groups(self.query, len(self.queries)).take(chosen)
        masked = None if self.masked is None else self.masked[chosen]
        kept = targets.values
        return EvaluationSet(self.queries[chosen], targets.owner, self.poi[kept], self.rows[kept], masked), kept

    def arrays(self) -> list[np.ndarray | None]:
        """All that is asked and graded, but for the log."""
        queries = self.queries
        asked = [queries.user, queries.last, queries.cutoff, queries.target_time, queries.target_local_time]
        masks = [] if self.masked is None else [self.masked.indptr, self.masked.indices]
        pairs = [] if self.pairs is None else [self.pairs.query, self.pairs.poi]
        return [*asked, self.query, self.poi, self.rows, *masks, *pairs]


@dataclass(frozen=True, eq=False)
class Problem:
    """All that one job needs."""

    task: str
    """`next`, or `topk`, which includes `ctr`."""
    split: Split
    train: Checkins
    validation: EvaluationSet
    test: EvaluationSet
    selection: EvaluationSet
    """What epochs and settings are chosen on. It is `validation`, except for `next` under `published`, where
    it has every position of the validation period: last check-ins alone are too noisy."""

    @cached_property
    def digest(self) -> str:
        """A hash of all that the model and the grader get. It stands for the data, the protocol and their code."""
        log, places = self.split.log, self.train.catalogue
        rows = (log.user, log.poi, log.category, log.time, log.local_time, log.lat, log.lon)
        catalogue = (places.lat, places.lon, places.category, places.category_names)
        evaluation_set = [array for part in (self.validation, self.selection, self.test) for array in part.arrays()]
        rules = [self.task, self.split.starts, log.n_users, log.openers_are_targets]
        return digest(rules, *rows, log.friends, *catalogue, *evaluation_set)


def make_problem(dataset: Dataset, protocol: Protocol, task: str) -> Problem:
    split = make_split(dataset, protocol, task)
    train = split.through(TRAIN)
    validation, test = (make_evaluation_set(dataset, split, train, task, part) for part in (VALIDATION, TEST))
    if task != "next":
        validation, test = _with_pairs(split, validation, VALIDATION), _with_pairs(split, test, TEST)
    selection = validation
    if task == "next" and not protocol.is_strict:
        selection = next_poi_set(split, train, VALIDATION, every_position=True)
    return Problem(task, split, train, validation, test, selection)


def make_evaluation_set(dataset: Dataset, split: Split, train: Checkins, task: str, part: int) -> EvaluationSet:
    """For ranking, without the pairs of `ctr`."""
    evaluation_set = (next_poi_set if task == "next" else new_poi_set)(split, train, part)
    if not (evaluation_set.poi < train.n_pois).any():
        wanted = "a later check-in of a user" if task == "next" else "a user's first visit"
        other = "topk" if task == "next" else "next"
        raise InputError(
            f"The {PART_NAMES[part]} split of '{dataset.name}' is empty for the task {task}: no row in it is "
            f"{wanted} at a catalogue POI. Use more data, a lower --min-poi-checkins, or --task {other}."
        )
    return evaluation_set


@dataclass
class _Targets:
    rows: np.ndarray
    steps: list[Step] = field(default_factory=list)

    def drop(self, name: str, unwanted: np.ndarray) -> None:
        self.rows = self.rows[~unwanted]
        self.steps.append(Step(name, int(unwanted.sum()), len(self.rows)))


def next_poi_set(split: Split, train: Checkins, part: int, every_position: bool = False) -> EvaluationSet:
    """Under `published`, these are STHGCN's sample rules."""
    log, targets = split.through(part), _Targets(split.rows(part))
    if split.protocol.is_strict:
        targets.drop("users' first check-ins", log.previous[targets.rows] < 0)
    else:
        targets.drop("trajectories' first check-ins", log.opens_trajectory[targets.rows])
        if not every_position:
            continued = split.log.previous[~split.log.opens_trajectory]
            targets.drop("all but trajectories' last check-ins", np.isin(targets.rows, continued))
        learnt, answers = training_queries(train)
        seen = np.isin(log.user[targets.rows], learnt.user) & np.isin(log.poi[targets.rows], answers)
        targets.drop("users or POIs in no training sample", ~seen)
    queries = Queries.before(log, targets.rows, split.protocol.target_time)
    return EvaluationSet(queries, np.arange(len(queries)), log.poi[targets.rows], targets.rows, steps=targets.steps)


def new_poi_set(split: Split, train: Checkins, part: int) -> EvaluationSet:
    """One query for each user who goes somewhere new, answered from the training rows alone."""
    log, targets = split.log, _Targets(split.rows(part))
    targets.drop("returns to a place", split.is_return[targets.rows])
    if not split.protocol.is_strict:
        unseen = (log.user[targets.rows] >= log.n_users) | (log.poi[targets.rows] == log.n_pois)
        targets.drop("users or POIs not seen in training", unseen)
    rows = targets.rows[np.lexsort((log.poi[targets.rows], log.user[targets.rows]))]
    users, query = np.unique(log.user[rows], return_inverse=True)
    before = _visited(log, split.starts[part])[users]
    return EvaluationSet(Queries.after(train, users), query, log.poi[rows], rows, before, steps=targets.steps)


def _with_pairs(split: Split, evaluation_set: EvaluationSet, part: int) -> EvaluationSet:
    users = evaluation_set.queries.user
    by_the_end = _visited(split.log, split.starts[part + 1])[users]
    return replace(
        evaluation_set,
        pairs=draw_pairs(split.log.catalogue, users, evaluation_set.query, evaluation_set.poi, by_the_end),
    )


def _visited(log: Checkins, end: int) -> sparse.csr_array:
    """(all users, n_pois) who has been where before row `end`."""
    rows = np.flatnonzero(log.poi[:end] < log.n_pois)
    shape = (log.user.max() + 1, log.n_pois)
    return sparse.csr_array((np.ones(len(rows), bool), (log.user[rows], log.poi[rows])), shape=shape)
