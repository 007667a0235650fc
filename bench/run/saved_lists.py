"""`--save-top`: each test query's best places, with the data's own ids."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bench.cache import atomic_write
from bench.data.datasets import Dataset
from bench.errors import InputError
from bench.evaluate.metric import MISS
from bench.evaluate.predictions import Rankings
from bench.protocol.problem import Problem
from bench.protocol.rows import TEST
from bench.run.query_ids import query_ids
from bench.run.records import Result
from bench.run.store import Store, safe_name


class SavedLists:
    """They show who went where, unlike the rest of a results folder, so only their owner may read them."""

    def __init__(self, store: Store) -> None:
        self._folder = store.root / "predictions"

    def length(self, result: Result) -> int:
        """How many places of each query are kept for this result."""
        return max(self._files(result), default=0)

    def save(self, result: Result, lists: pd.DataFrame, length: int) -> None:
        earlier = self._files(result)
        path = self._folder / f"{self._stem(result)}.top{length}.parquet"
        try:
            with atomic_write(path, is_private=True) as file:
                lists.to_parquet(file, index=False)
            for other in set(earlier.values()) - {path}:
                other.unlink()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. The result itself is stored.") from error

    def read(self, result: Result) -> pd.DataFrame:
        path = self._files(result)[self.length(result)]
        try:
            return pd.read_parquet(path)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{path} cannot be read: {error}. Run again with --force and --save-top.") from error

    def _files(self, result: Result) -> dict[int, Path]:
        paths = self._folder.glob(f"{self._stem(result)}.top*.parquet")
        return {int(found[1]): path for path in paths if (found := re.search(r"\.top([0-9]+)\.parquet$", path.name))}

    def _stem(self, result: Result) -> str:
        return f"{safe_name(result.model)}.{result.board}.{result.key}.{result.seed}"


def lists_with_ids(
    dataset: Dataset, folds: Sequence[Problem], rankings: Sequence[Rankings], length: int
) -> pd.DataFrame:
    """One row for each query and rank. In `next`, each also has the query's target and its rank."""
    ids = query_ids(folds)
    frames = []
    for fold, (problem, ranked) in enumerate(zip(folds, rankings, strict=True)):
        test, vocabulary = problem.test, problem.split.log.vocabulary
        query, column = np.nonzero(ranked.top[:, :length] >= 0)
        poi = ranked.top[query, column]
        width = problem.train.n_pois + 1
        columns = {
            "query": ids[fold, TEST][query],
            "user": np.array(vocabulary.user_ids, object)[test.queries.user[query]],
            "rank": column + 1,
            "poi": np.array(vocabulary.poi_ids, object)[poi],
            "score": ranked.top_scores[query, column],
            "hit": np.isin(query * width + poi, test.query * width + test.poi),
        }
        if not problem.task.asks_for_new_pois:
            columns["target"] = np.array(dataset.log.poi_ids, object)[problem.split.place[test.rows[query]]]
            columns["target_rank"] = np.where(ranked.ranks == MISS, np.inf, ranked.ranks)[query]
        if len(folds) > 1:
            columns["fold"] = np.full(len(query), fold)
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)
