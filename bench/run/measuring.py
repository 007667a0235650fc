"""Any metric of a stored result, from its ranks or pair scores. Nothing is fitted again."""

import numpy as np

from bench.evaluate.evaluation import pair_metrics, pooled_pair_sums, ranking_metrics
from bench.evaluate.metric import BaseMetric, Metric, Ranks
from bench.evaluate.metrics.lists import BY_USER
from bench.evaluate.metrics.pairs import PairMetric, PairScores
from bench.protocol.tasks import TASKS
from bench.run.records import Result, TestSet
from bench.stats.users import UserSums


def metrics_of(result: Result, test_set: TestSet) -> dict[str, float]:
    """The metrics that every result of its task has, as today's code computes them."""
    task = TASKS[test_set.task]
    if task.scores_pairs:
        return pair_metrics(_pair_scores(result, test_set, np.ones(len(test_set.query), bool)))
    return ranking_metrics(task, result.ranks, test_set.query)


def user_sums_of(
    result: Result, test_set: TestSet, metric: BaseMetric, chosen: np.ndarray | None = None
) -> UserSums | None:
    """The metric by user, on all targets or the chosen ones. It is None if the result has no such figure."""
    scores_pairs = TASKS[test_set.task].scores_pairs
    targets = np.ones(len(test_set.query), bool) if chosen is None else chosen
    if isinstance(metric, Metric) and not scores_pairs:
        users, user = np.unique(test_set.user, return_inverse=True)
        queries, query = np.unique(test_set.query[targets], return_inverse=True)
        found = UserSums.of(metric.values(Ranks.of(result.ranks[targets], query)), user[queries], len(users))
    elif isinstance(metric, PairMetric) and scores_pairs:
        found = pooled_pair_sums(metric, _pair_scores(result, test_set, targets))
    elif metric in BY_USER and metric.name in result.beyond and chosen is None:
        found = UserSums(*result.user_sums[BY_USER.index(metric)])
    else:
        return None
    return found if found.counts.any() else None


def thresholds_of(result: Result) -> list[float]:
    """For `ctr`, one for each fold."""
    return result.fold_thresholds if result.threshold is None else [result.threshold]


def _pair_scores(result: Result, test_set: TestSet, targets: np.ndarray) -> list[PairScores]:
    users, user = np.unique(test_set.user, return_inverse=True)
    folds = []
    for fold, threshold in enumerate(thresholds_of(result)):
        chosen = targets & (test_set.target_fold == fold)
        if chosen.any():
            folds.append(PairScores(result.pair_scores[chosen], user[test_set.query[chosen]], len(users), threshold))
    return folds
