"""The boards of a problem: what its test queries are, without the check-ins themselves."""

import numpy as np

from bench.data.datasets import Dataset
from bench.data.hashing import digest
from bench.data.log import period_of
from bench.evaluate.slices import slice_targets
from bench.protocol.pipelines import TEST
from bench.protocol.problem import Problem
from bench.run.records import TestSet


def make_test_sets(dataset: Dataset, problem: Problem) -> dict[str, TestSet]:
    """One for each task that the problem includes."""
    split, test, n_pois = problem.split, problem.test, problem.train.n_pois
    protocol, queries = split.protocol, test.queries
    masks = [] if test.masked is None else [test.masked.indptr, test.masked.indices]
    asked = digest(dataset.name, dataset.log.digest, vars(protocol), queries.user, queries.last, queries.cutoff, *masks)

    def test_set(task: str, query: np.ndarray, poi: np.ndarray, reachable: np.ndarray) -> TestSet:
        slices = slice_targets(problem, query, poi.reshape(len(query), -1)[:, 0])
        return TestSet(
            id=digest(asked, task, query, poi),
            dataset=dataset.name,
            origin=dataset.origin,
            data_digest=dataset.log.digest,
            protocol=protocol.name,
            pipeline=split.pipeline,
            min_poi_checkins=protocol.min_poi_checkins,
            target_time=protocol.target_time,
            task=task,
            n_pois=n_pois,
            test_period=period_of(split.log.time[split.rows(TEST)]),
            user=queries.user.astype(np.int32),
            query=query.astype(np.int32),
            reachable=reachable,
            problem=problem.digest,
            slice_names=list(slices),
            slices=np.array(list(slices.values())),
        )

    test_sets = {problem.task: test_set(problem.task, test.query, test.poi, test.poi < n_pois)}
    if test.pairs is not None:
        test_sets["ctr"] = test_set("ctr", test.pairs.query, test.pairs.poi, np.ones(len(test.pairs.query), bool))
    return test_sets
