"""From a table of outside predictions to the same `Predictions` that a model gives."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bench.data.ingest.cells import Cells
from bench.data.ingest.columns import Layout
from bench.data.ingest.formats import read_cells
from bench.data.source import TableLike
from bench.errors import InputError
from bench.evaluate.metric import MISS
from bench.evaluate.metrics.lists import LIST_LENGTH
from bench.evaluate.predictions import Predictions, Rankings
from bench.exchange.question import Question
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.problem import Problem
from bench.protocol.rows import TEST, VALIDATION
from bench.run.query_ids import query_ids, set_of

_SAME_OPTIONS = "Give `score` the same data, protocol, task and options as `export`."
_LOWEST = -np.finfo(np.float64).max


@dataclass
class OutsidePredictions:
    folds: list[Predictions] = field(default_factory=list)
    longest_list: int = 0
    unanswered: int = 0
    """The test queries, or for `ctr` the test pairs, for which the table has no row."""
    passed_over: Counter[str] = field(default_factory=Counter)
    """How many rows of test queries were not used, by the reason."""


def read_predictions(table: TableLike, question: Question) -> OutsidePredictions:
    cells = read_cells(table, Layout(("query", "poi"), ("rank", "score")))
    rows = _read_rows(cells, question.task.scores_pairs)
    ids = query_ids(question.folds)
    _check_queries(cells, rows, ids)
    if not rows["poi"].cat.categories.isin(question.dataset.log.poi_ids).any():
        example = question.dataset.log.poi_ids[0]
        raise InputError(f"No poi in {cells.table} is in the data. Use the data's own ids, such as '{example}'.")
    found = OutsidePredictions()
    for fold, problem in enumerate(question.folds):
        test, validation = (_numbered(rows, ids[fold, part], problem) for part in (TEST, VALIDATION))
        if question.task.scores_pairs:
            found.folds.append(_pair_predictions(test, validation, problem, found))
        else:
            found.folds.append(_list_predictions(test, validation, problem, found))
    return found


def _read_rows(cells: Cells, scores_pairs: bool) -> pd.DataFrame:
    """`query`, `poi`, and `rank` or `score`. One broken row refuses the table, since it would change a figure."""
    if not len(cells.frame):
        raise InputError(f"{cells.table} has no predictions.")
    if scores_pairs and "score" not in cells:
        raise InputError(f"{cells.table} needs a column `score`, since the task ctr compares scores across queries.")
    if "rank" not in cells and "score" not in cells:
        raise InputError(f"{cells.table} needs a column `rank` or `score`, besides `query` and `poi`.")
    order = "score" if scores_pairs or "rank" not in cells else "rank"
    cells.frame[order] = cells.frame[order].str.replace(r"(?i)^([-+]?)inf(inity)?$", r"\g<1>1e308", regex=True)
    rows = pd.DataFrame({"query": cells.numbers("query"), "poi": cells.ids("poi"), order: cells.numbers(order)})
    for column in ("query", order):
        cells.reject(rows[column].isna(), column, "is not a number")
    if order == "rank":
        cells.reject((rows["rank"] < 0) | (rows["rank"] % 1 != 0), "rank", "is not a whole number from 1")
        if rows["rank"].min() == 0:
            rows["rank"] += 1
    if cells.faults:
        raise InputError(f"{cells.faults[0]} Mend the table: every row counts.")
    return rows


def _check_queries(cells: Cells, rows: pd.DataFrame, ids: dict[tuple[int, int], np.ndarray]) -> None:
    is_known = rows["query"].isin(np.concatenate(list(ids.values())))
    if not is_known.all():
        line = is_known.idxmin()
        raise InputError(
            f"{cells.table}, line {line}: there is no query {cells.frame.at[line, 'query']}. Query ids come from the "
            f"file `queries` of an export. {_SAME_OPTIONS}"
        )
    test_ids = np.concatenate([each for (_, part), each in ids.items() if part == TEST])
    if not rows["query"].isin(test_ids).any():
        raise InputError(f"{cells.table} answers validation queries alone. Add those whose `part` is test.")


def _numbered(rows: pd.DataFrame, ids: np.ndarray, problem: Problem) -> pd.DataFrame:
    """The rows of these queries, with their positions and POI numbers. A POI outside the catalogue gets -1."""
    rows = rows[rows["query"].between(ids[0], ids[-1])]
    numbers = problem.split.log.vocabulary.poi_numbers(rows["poi"].cat.categories)
    return rows.assign(query=(rows["query"] - ids[0]).astype(np.int64), poi=numbers[rows["poi"].cat.codes])


def _list_predictions(
    test: pd.DataFrame, validation: pd.DataFrame, problem: Problem, found: OutsidePredictions
) -> Predictions:
    lengths = np.bincount(test["query"], minlength=len(problem.test.queries))
    found.longest_list = max(found.longest_list, int(lengths.max()))
    found.unanswered += int((lengths == 0).sum())
    on_validation = _rankings(validation, set_of(problem, VALIDATION), Counter()) if len(validation) else None
    return Predictions(_rankings(test, problem.test, found.passed_over), on_validation)


def _rankings(rows: pd.DataFrame, evaluation_set: EvaluationSet, passed_over: Counter[str]) -> Rankings:
    """As for a model, a place that is no candidate takes up no rank, and ties go to the lower POI number."""
    rows = rows.assign(order=rows["rank"] if "rank" in rows else -rows["score"]).sort_values(["query", "order", "poi"])
    query, poi = rows["query"].to_numpy(), rows["poi"].to_numpy()
    is_listed = poi >= 0
    is_candidate = is_listed.copy()
    is_candidate[is_listed] = evaluation_set.is_ranked(query[is_listed], poi[is_listed])
    is_kept = is_candidate & ~rows.duplicated(["query", "poi"]).to_numpy()
    passed_over["are outside the catalogue"] += int((~is_listed).sum())
    passed_over["are no candidates of their query"] += int((is_listed & ~is_candidate).sum())
    passed_over["repeat an earlier one of their query"] += int((is_candidate & ~is_kept).sum())

    rank = pd.Series(is_kept).groupby(query).cumsum().to_numpy()
    if "rank" in rows:
        # A rank that the table skips is taken by some place that it does not list.
        position = np.arange(len(rows)) - np.searchsorted(query, query) + 1
        rank = rank + pd.Series(rows["rank"].to_numpy() - position).clip(lower=0).groupby(query).cummax().to_numpy()
    n_pois = evaluation_set.queries.log.n_pois
    is_kept &= rank <= n_pois
    query = query[is_kept]
    poi = poi[is_kept]
    rank = rank[is_kept].astype(np.int32)

    row = _positions(query, poi, evaluation_set.query, evaluation_set.poi, n_pois)
    top = np.full((len(evaluation_set.queries), LIST_LENGTH), -1, np.int32)
    is_top = rank <= LIST_LENGTH
    top[query[is_top], rank[is_top] - 1] = poi[is_top]
    return Rankings(np.append(rank, np.int32(MISS))[row], top, np.full(top.shape, np.nan))


def _pair_predictions(
    test: pd.DataFrame, validation: pd.DataFrame, problem: Problem, found: OutsidePredictions
) -> Predictions:
    if not len(validation):
        raise InputError("For ctr, score the candidates of the validation queries too. They set the threshold of F1.")
    test_pairs, unanswered = _pair_scores(test, problem.test)
    found.unanswered += unanswered
    return Predictions(test_pairs=test_pairs, validation_pairs=_pair_scores(validation, problem.validation)[0])


def _pair_scores(rows: pd.DataFrame, evaluation_set: EvaluationSet) -> tuple[np.ndarray, int]:
    """The scores, and how many are missing. A pair that is not listed scores below all that are."""
    pairs = evaluation_set.pairs
    assert pairs is not None
    rows = rows[rows["poi"] >= 0].groupby(["query", "poi"], as_index=False)["score"].max()
    pair, column = np.nonzero(pairs.poi >= 0)
    listed = rows["query"].to_numpy(), rows["poi"].to_numpy()
    row = _positions(*listed, pairs.query[pair], pairs.poi[pair, column], evaluation_set.queries.log.n_pois)
    scores = np.full(pairs.poi.shape, np.nan)
    scores[pair, column] = np.append(np.nan_to_num(rows["score"].to_numpy()), _LOWEST)[row]
    return scores, int((row < 0).sum())


def _positions(
    query: np.ndarray, poi: np.ndarray, wanted_query: np.ndarray, wanted_poi: np.ndarray, n_pois: int
) -> np.ndarray:
    """Where each wanted pair stands among the distinct listed ones, or -1."""
    return pd.Index(query * (n_pois + 1) + poi).get_indexer(wanted_query * (n_pois + 1) + wanted_poi)
