"""From predictions to metrics. Nothing here knows where the predictions came from."""

from dataclasses import dataclass, field

import numpy as np

from bench.evaluate.metric import Metric, Ranks
from bench.evaluate.metrics import metric_of_kind
from bench.evaluate.metrics.lists import BY_USER, COVERAGE, LIST_LENGTH
from bench.evaluate.metrics.pairs import PairMetric, PairScores, best_threshold
from bench.evaluate.predictions import Predictions, Rankings
from bench.protocol.problem import Problem
from bench.protocol.tasks import CTR, Task
from bench.stats.users import UserSums


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What is kept of the predictions for one task and fold."""

    validation: dict[str, float]
    score_seconds: float | None
    ranks: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    pair_scores: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """Every test metric of accuracy follows from the ranks, or for `ctr` from these."""
    threshold: float | None = None
    coverage: float | None = None
    user_sums: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """(`BY_USER`, 2, users) the sums and counts of the metrics of top lists. The users ascend."""


def evaluate(predictions: Predictions, problem: Problem) -> dict[str, Evaluation]:
    """By the name of each task that the predictions answer."""
    evaluations = {}
    if predictions.test is not None:
        evaluations[problem.task.name] = _evaluate_lists(predictions, predictions.test, problem)
    if predictions.test_pairs is not None:
        evaluations[CTR.name] = _evaluate_pairs(predictions, predictions.test_pairs, problem)
    return evaluations


def ranking_metrics(task: Task, ranks: np.ndarray, query: np.ndarray) -> dict[str, float]:
    """The metrics that every result of `next` or `topk` has."""
    given = Ranks.of(ranks, query)
    return {name: metric_of_kind(name, Metric).mean(given) for name in task.metrics}


def pair_metrics(folds: list[PairScores]) -> dict[str, float]:
    """The metrics of `ctr`, less those for which no negative could be drawn."""
    found = {name: pooled_pair_sums(metric_of_kind(name, PairMetric), folds) for name in CTR.metrics}
    return {name: user_sums.value for name, user_sums in found.items() if user_sums.counts.any()}


def pooled_pair_sums(metric: PairMetric, folds: list[PairScores]) -> UserSums:
    """Each fold has its own fit, whose scores have their own scale, so no score is compared across folds."""
    return UserSums.total_of([metric.user_sums(fold) for fold in folds])


def _evaluate_lists(predictions: Predictions, test: Rankings, problem: Problem) -> Evaluation:
    validation = {}
    if predictions.validation is not None:
        validation = ranking_metrics(problem.task, predictions.validation.ranks, problem.validation.query)
    lists = test.top[:, :LIST_LENGTH]
    users, user = np.unique(problem.test.queries.user, return_inverse=True)
    by_user = [UserSums.of(metric.measure(lists, problem), user, len(users)) for metric in BY_USER]
    return Evaluation(
        ranks=test.ranks,
        validation=validation,
        score_seconds=predictions.ranking_seconds,
        coverage=float(COVERAGE.measure(lists, problem)),
        user_sums=np.array([[each.sums, each.counts] for each in by_user]),
    )


def _evaluate_pairs(predictions: Predictions, scores: np.ndarray, problem: Problem) -> Evaluation:
    earlier, pairs = predictions.validation_pairs, problem.validation.pairs
    assert earlier is not None
    assert pairs is not None
    threshold = best_threshold(earlier)
    validation = pair_metrics([PairScores(earlier, pairs.query, len(problem.validation.queries), threshold)])
    return Evaluation(validation, predictions.pair_seconds, pair_scores=scores, threshold=threshold)
