"""The test sets of a problem: what its test queries are, without the check-ins themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.data.log import period_of
from bench.evaluate.slices import slice_targets
from bench.protocol.problem import Problem, digest_of_folds
from bench.protocol.rows import TEST
from bench.protocol.tasks import CTR
from bench.run.records import TestSet, key_fields


@dataclass(frozen=True)
class _Targets:
    """Those of one task in one fold."""

    problem: Problem
    query: np.ndarray
    poi: np.ndarray
    """For `ctr`, each target's negatives follow it in further columns."""

    @property
    def visited(self) -> np.ndarray:
        return self.poi.reshape(len(self.query), -1)[:, 0]


def make_test_sets(dataset: Dataset, folds: Sequence[Problem]) -> dict[str, TestSet]:
    """One for each task that the folds include. Their queries stand one fold after another."""
    ranked = [_Targets(fold, fold.test.query, fold.test.poi) for fold in folds]
    paired = [_Targets(fold, fold.test.pairs.query, fold.test.pairs.poi) for fold in folds if fold.test.pairs]
    by_task = {folds[0].task.name: ranked, CTR.name: paired}
    return {task: _test_set(dataset, task, targets) for task, targets in by_task.items() if targets}


def _test_set(dataset: Dataset, task: str, by_fold: list[_Targets]) -> TestSet:
    folds = [targets.problem for targets in by_fold]
    splits = [fold.split for fold in folds]
    counts = [len(fold.test.queries) for fold in folds]
    query = np.concatenate([targets.query + sum(counts[:fold]) for fold, targets in enumerate(by_fold)])
    test_times = np.concatenate([split.log.time[split.rows(TEST)] for split in splits])
    slices = _slices(by_fold)
    return TestSet(
        id=digest(_digest_of_queries(dataset, folds), task, query, np.concatenate([each.poi for each in by_fold])),
        dataset=dataset.name,
        origin=dataset.origin,
        data_digest=dataset.log.digest,
        pipeline=splits[0].method,
        looks_ahead=any(split.looks_ahead for split in splits),
        task=task,
        n_pois=max(fold.train.n_pois for fold in folds),
        test_period=period_of(np.sort(test_times)),
        user=_users(folds).astype(np.int32),
        fold=np.repeat(np.arange(len(folds), dtype=np.int8), counts) if len(folds) > 1 else np.zeros(0, np.int8),
        query=query.astype(np.int32),
        reachable=np.concatenate([each.visited < each.problem.train.n_pois for each in by_fold]),
        problem=digest_of_folds(folds),
        slice_names=list(slices),
        slices=np.array(list(slices.values())),
        **key_fields(splits[0].protocol),
    )


def _digest_of_queries(dataset: Dataset, folds: Sequence[Problem]) -> str:
    arrays = []
    for test in (fold.test for fold in folds):
        arrays += [test.queries.user, test.queries.last, test.queries.cutoff]
        for matrix in (test.masked, test.candidates):
            if matrix is not None:
                arrays += [matrix.indptr, matrix.indices]
    return digest(dataset.name, dataset.log.digest, folds[0].split.protocol.identity, *arrays)


def _users(folds: Sequence[Problem]) -> np.ndarray:
    """A number for each query's user, which is the same in every fold."""
    if len(folds) == 1:
        return folds[0].test.queries.user
    ids = [np.array(fold.split.log.vocabulary.user_ids, object)[fold.test.queries.user] for fold in folds]
    return pd.factorize(np.concatenate(ids))[0]


def _slices(by_fold: list[_Targets]) -> dict[str, np.ndarray]:
    found = [slice_targets(each.problem, each.query, each.visited) for each in by_fold]
    pooled = {name: np.concatenate([slices[name] for slices in found]) for name in found[0]}
    return {name: held for name, held in pooled.items() if held.any()}
