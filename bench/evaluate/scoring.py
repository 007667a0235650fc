"""Asking a model for scores, a batch at a time, and turning them into ranks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import numpy as np
import torch
from scipy import sparse

from bench.errors import ModelError
from bench.evaluate.metric import MISS
from bench.evaluate.predictions import Rankings
from bench.evaluate.sparse_ranking import SparseRanker, scores_sparsely
from bench.kit import Model, Queries, Scores
from bench.kit.jit import compiled
from bench.kit.sparse_scores import SparseModel
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.pairs import Pairs

Progress = Callable[[float], None]
_SCORES_PER_BATCH = 1 << 21
_MIN_BATCH, _MAX_BATCH = 32, 512
_SPARSE_BATCH = 4096
_HISTORY_ROWS_PER_BATCH = 1 << 21


def rank_targets(
    model: Model, evaluation_set: EvaluationSet, progress: Progress = lambda share: None, top: int = 0
) -> Rankings:
    """Each target's rank among its query's candidates, and each query's `top` best."""
    # One user's queries share most of their work, so they go into the same batch.
    order = np.argsort(evaluation_set.queries.user, kind="stable")
    by_user, positions = evaluation_set.take(order)
    ranks = np.full(len(by_user.poi), MISS, np.int32)
    lists = np.empty((len(order), top), np.int32)
    list_scores = np.empty((len(order), top))
    # With sampled candidates, nearly the whole catalogue is left out, so nothing is sparse.
    is_sparse = scores_sparsely(model) and evaluation_set.candidates is None
    rank = SparseRanker(cast(SparseModel, model)).rank if is_sparse else partial(_rank_densely, model)
    for batch, targets in _batches(by_user.queries, by_user.query, is_sparse):
        progress(batch.start / len(order))
        query = by_user.query[targets] - batch.start
        found = rank(by_user.queries[batch], query, by_user.poi[targets], by_user.left_out(batch), ranks[targets], top)
        lists[order[batch]], list_scores[order[batch]] = found
    return Rankings(ranks[np.argsort(positions)], lists, list_scores)


def _rank_densely(
    model: Model,
    queries: Queries,
    query: np.ndarray,
    poi: np.ndarray,
    masked: sparse.csr_array,
    ranks: np.ndarray,
    top: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The dense twin of `SparseRanker.rank`."""
    scores = score_matrix(model, queries)
    starts = masked.indptr.astype(np.int64)
    left_out = masked.indices.astype(np.int64)
    rank_rows(scores, query, poi, starts, left_out, ranks)
    best = top_of_rows(scores, starts, left_out, top) if top else np.zeros((len(scores), 0), np.int32)
    return best, np.take_along_axis(scores, best, axis=1)


def score_pairs(model: Model, queries: Queries, pairs: Pairs, progress: Progress = lambda share: None) -> np.ndarray:
    """A score for each entry of `pairs.poi`; NaN where it has no POI."""
    scores = np.full(pairs.poi.shape, np.nan)
    for batch, chosen in _batches(queries, pairs.query):
        progress(batch.start / len(queries))
        pair, column = np.nonzero(pairs.poi[chosen] >= 0)
        # By POI, since the place that was visited stands first in each row of `pairs`.
        order = np.lexsort((pairs.poi[chosen][pair, column], pairs.query[chosen][pair]))
        pair, column = pair[order], column[order]
        if len(pair):
            query = pairs.query[chosen][pair] - batch.start
            poi = pairs.poi[chosen][pair, column]
            with torch.no_grad():
                answer = model.score_pairs(queries[batch], query, poi)
            # A stored threshold has to be finite.
            scores[chosen][pair, column] = np.nan_to_num(_checked(answer, poi.shape))
    return scores


@torch.no_grad()
def score_matrix(model: Model, queries: Queries) -> np.ndarray:
    return _checked(model.score(queries), (len(queries), queries.log.n_pois))


def score_in_batches(model: Model, queries: Queries) -> np.ndarray:
    """`score_matrix`, a batch at a time. The scores are copied, since a model may reuse the array that it returns."""
    batches = _batches(queries, np.arange(len(queries)))
    return np.concatenate([score_matrix(model, queries[batch]).copy() for batch, _ in batches])


def _batches(queries: Queries, query: np.ndarray, is_sparse: bool = False) -> Iterator[tuple[slice, slice]]:
    """Slices of the queries, each with its slice of the ascending `query`.

    A batch is bounded in its scores and in its histories, which a model may gather for each query.
    """
    size = min(max(_SCORES_PER_BATCH // queries.log.n_pois, _MIN_BATCH), _MAX_BATCH)
    if is_sparse:
        size = _SPARSE_BATCH
    rows_before = np.append(0, np.cumsum(queries.depth()))
    start = 0
    while start < len(queries):
        within_bound = int(np.searchsorted(rows_before, rows_before[start] + _HISTORY_ROWS_PER_BATCH, "right")) - 1
        stop = min(max(within_bound, start + 1), start + size)
        yield slice(start, stop), slice(*np.searchsorted(query, [start, stop]))
        start = stop


def _checked(answer: Scores, shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(answer, torch.Tensor):
        answer = answer.detach().to("cpu", torch.promote_types(answer.dtype, torch.float32)).numpy()
    scores = np.asarray(answer)
    if scores.shape != shape:
        raise ModelError(f"its scores have the shape {scores.shape}, where {shape} was asked for.")
    scores = np.require(scores, np.float32 if scores.dtype == np.float32 else np.float64, ["C", "W"])
    if np.isnan(scores.max()):
        raise ModelError("some of its scores are NaN.")
    return scores


@compiled()
def rank_rows(
    scores: np.ndarray,
    query: np.ndarray,
    poi: np.ndarray,
    starts: np.ndarray,
    masked: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Equal scores go to the lower POI number, which is the one pseudo-random order for all models."""
    for target in range(len(poi)):
        row, wanted = scores[query[target]], poi[target]
        if wanted == len(row):
            continue
        score = row[wanted]
        ahead = 0
        earlier, later = row[:wanted], row[wanted:]
        for other in range(len(earlier)):
            ahead += earlier[other] >= score
        for other in range(len(later)):
            ahead += later[other] > score
        for other in masked[starts[query[target]] : starts[query[target] + 1]]:
            ahead -= row[other] >= score if other < wanted else row[other] > score
        ranks[target] = ahead + 1


@compiled()
def top_of_rows(scores: np.ndarray, starts: np.ndarray, masked: np.ndarray, count: int) -> np.ndarray:
    """(rows, count) the best POIs that are not masked, in the order of `rank_rows`; -1 pads."""
    lists = np.full((len(scores), count), -1, np.int32)
    hidden = np.zeros(scores.shape[1], np.bool_)
    for query in range(len(scores)):
        row = scores[query]
        top = lists[query]
        filled = 0
        bar = -np.inf
        hidden[masked[starts[query] : starts[query + 1]]] = True
        for poi in range(len(row)):
            if (row[poi] > bar or filled < count) and not hidden[poi]:
                place, filled = min(filled, count - 1), min(filled + 1, count)
                while place > 0 and row[poi] > row[top[place - 1]]:
                    top[place] = top[place - 1]
                    place -= 1
                top[place], bar = poi, row[top[filled - 1] if place < filled - 1 else poi]
        hidden[masked[starts[query] : starts[query + 1]]] = False
    return lists
