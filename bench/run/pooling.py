"""From the evaluations and costs of each fold to the fields of one result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bench.evaluate.evaluation import Evaluation
from bench.evaluate.metrics.lists import BY_USER, COVERAGE
from bench.protocol.problem import Problem
from bench.run.job import Fitted
from bench.run.measuring import metrics_of
from bench.run.records import Result, TestSet
from bench.stats.users import UserSums

_SUMMED_COSTS = ("fit_seconds", "cpu_seconds", "prepare_seconds", "train_seconds", "guard_seconds")
_PEAK_COSTS = ("peak_memory_mb", "peak_device_memory_mb")


def with_evaluations(
    result: Result, evaluations: Sequence[Evaluation], folds: Sequence[Problem], test_set: TestSet
) -> Result:
    """The result with its test and validation figures.

    Validation is the first fold's alone, since a later fold validates on what an earlier one tests.
    """
    thresholds = [each.threshold for each in evaluations if each.threshold is not None]
    seconds = [each.score_seconds for each in evaluations if each.score_seconds is not None]
    result = replace(
        result,
        board=test_set.id,
        queries=len(np.unique(test_set.query)),
        targets=len(test_set.query),
        ranks=np.concatenate([each.ranks for each in evaluations]),
        pair_scores=np.concatenate([each.pair_scores for each in evaluations]),
        threshold=thresholds[0] if len(thresholds) == 1 else None,
        fold_thresholds=thresholds if len(thresholds) > 1 else [],
        validation=evaluations[0].validation,
        score_seconds=sum(seconds) if seconds else None,
    )
    if not thresholds:
        result = _with_list_metrics(result, evaluations, folds, test_set)
    return replace(result, metrics=metrics_of(result, test_set))


def pooled_costs(fits: Sequence[Fitted]) -> dict[str, Any]:
    """Times add up over the folds, and memory is their peak. The other figures are the last fold's."""
    costs = dict(fits[-1].costs)
    for name in (*_SUMMED_COSTS, *_PEAK_COSTS):
        values = [fit.costs[name] for fit in fits if fit.costs.get(name) is not None]
        if values:
            costs[name] = sum(values) if name in _SUMMED_COSTS else max(values)
    if len(fits) == 1:
        return costs | {"history": fits[0].history}
    return costs | {"history": [{"fold": fold, **epoch} for fold, fit in enumerate(fits) for epoch in fit.history]}


def _with_list_metrics(
    result: Result, evaluations: Sequence[Evaluation], folds: Sequence[Problem], test_set: TestSet
) -> Result:
    users, user = np.unique(test_set.user, return_inverse=True)
    user_sums = np.zeros((len(BY_USER), 2, len(users)))
    first_query = 0
    for evaluation, fold in zip(evaluations, folds, strict=True):
        a_query_of_each_user = np.unique(fold.test.queries.user, return_index=True)[1]
        user_sums[:, :, user[first_query + a_query_of_each_user]] += evaluation.user_sums
        first_query += len(fold.test.queries)
    beyond = {COVERAGE.name: float(np.mean([each.coverage or 0 for each in evaluations]))}
    for metric, (sums, counts) in zip(BY_USER, user_sums, strict=True):
        if counts.any():
            beyond[metric.name] = UserSums(sums, counts).value
    return replace(result, beyond=beyond, user_sums=user_sums)
