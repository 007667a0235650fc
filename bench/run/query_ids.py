"""The ids of queries in the files that leave poimark, and in those that come back."""

from collections.abc import Sequence

import numpy as np

from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.problem import Problem, digest_of_folds
from bench.protocol.rows import TEST, VALIDATION

_ROOM = 10**8


def query_ids(folds: Sequence[Problem]) -> dict[tuple[int, int], np.ndarray]:
    """For each fold and part, an id for each query.

    They begin with three digits from the problem's digest, so that answers to other queries are noticed.
    """
    first = (int(digest_of_folds(folds), 16) % 900 + 100) * _ROOM
    ids = {}
    for part in (TEST, VALIDATION):
        for fold, problem in enumerate(folds):
            count = len(set_of(problem, part).queries)
            ids[fold, part] = np.arange(first, first + count)
            first += count
    return ids


def set_of(problem: Problem, part: int) -> EvaluationSet:
    return problem.test if part == TEST else problem.validation
