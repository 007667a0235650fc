"""All results as one long table, with a row for each dataset, protocol, task, fold, model, seed and metric."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from bench.report.leaderboard import Leaderboard
from bench.run.measuring import user_sums_of
from bench.run.records import Result

_COLUMNS = ("dataset", "protocol", "task", "fold", "model", "label", "seed", "metric", "value", "board")


def long_table(leaderboards: Sequence[Leaderboard], by_fold: bool = False) -> pd.DataFrame:
    """Several folds are pooled as in the leaderboard, and their `fold` is missing, unless `by_fold` is true."""
    records = []
    for leaderboard in leaderboards:
        test_set = leaderboard.test_set
        shared = {
            "dataset": test_set.dataset,
            "protocol": test_set.protocol,
            "task": test_set.task,
            "board": test_set.id,
        }
        for result in (result for row in leaderboard.rows for result in row.results):
            own = shared | {"model": result.model, "label": result.label, "seed": result.seed}
            records += [own | figure for figure in _figures(leaderboard, result, by_fold)]
    return pd.DataFrame(records, columns=_COLUMNS).astype({"fold": "Int64"})


def _figures(leaderboard: Leaderboard, result: Result, by_fold: bool) -> Iterator[dict[str, Any]]:
    test_set = leaderboard.test_set
    if test_set.folds == 1 or not by_fold:
        for name, value in (result.metrics | result.beyond).items():
            yield {"fold": 0 if test_set.folds == 1 else None, "metric": name, "value": value}
        return
    for fold in range(test_set.folds):
        for name in result.metrics:
            if user_sums := user_sums_of(result, test_set, leaderboard.metric(name), test_set.target_fold == fold):
                yield {"fold": fold, "metric": name, "value": user_sums.value}
