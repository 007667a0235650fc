"""Asking a model for scores, a batch at a time, and turning them into ranks."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from bench.errors import ModelError
from bench.evaluate.metrics import MISS
from bench.kit import Model, Queries, Scores
from bench.kit.jit import compiled
from bench.protocol.negatives import Pairs
from bench.protocol.problem import EvaluationSet

_SCORES_PER_BATCH = 1 << 21
_MIN_BATCH, _MAX_BATCH = 32, 512
_HISTORY_ROWS_PER_BATCH = 1 << 21


def rank_targets(
    model: Model,
    evaluation_set: EvaluationSet,
    progress: Callable[[float], None] = lambda share: None,
    lists: np.ndarray | None = None,
) -> np.ndarray:
    """Each target's rank in the whole catalogue, less the masked POIs. `lists` is filled with each query's best."""
    # One user's queries share most of their work, so they go into the same batch.
    order = np.argsort(evaluation_set.queries.user, kind="stable")
    evaluation_set, positions = evaluation_set.take(order)
    ranks = np.full(len(evaluation_set.poi), MISS, np.int32)
    for batch, targets in _batches(evaluation_set.queries, evaluation_set.query):
        progress(batch.start / len(evaluation_set.queries))
        scores = score_matrix(model, evaluation_set.queries[batch])
        query, poi = evaluation_set.query[targets] - batch.start, evaluation_set.poi[targets]
        if evaluation_set.masked is None:
            starts, masked = np.zeros(len(scores) + 1, np.int64), np.zeros(0, np.int64)
        else:
            rows = evaluation_set.masked[batch]
            starts, masked = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
        rank_rows(scores, query, poi, starts, masked, ranks[targets])
        if lists is not None:
            lists[order[batch]] = top_of_rows(scores, starts, masked, lists.shape[1])
    return ranks[np.argsort(positions)]


def score_pairs(model: Model, queries: Queries, pairs: Pairs) -> np.ndarray:
    """A score for each entry of `pairs.poi`; NaN where it has no POI."""
    scores = np.full(pairs.poi.shape, np.nan)
    for batch, chosen in _batches(queries, pairs.query):
        pair, column = np.nonzero(pairs.poi[chosen] >= 0)
        # By POI, since the place that was visited stands first in each row of `pairs`.
        order = np.lexsort((pairs.poi[chosen][pair, column], pairs.query[chosen][pair]))
        pair, column = pair[order], column[order]
        if len(pair):
            query, poi = pairs.query[chosen][pair] - batch.start, pairs.poi[chosen][pair, column]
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


def _batches(queries: Queries, query: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Slices of the queries, each with its slice of the ascending `query`.

    A batch is bounded in its scores and in its histories, which a model may gather for each query.
    """
    size = min(max(_SCORES_PER_BATCH // queries.log.n_pois, _MIN_BATCH), _MAX_BATCH)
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
        score, ahead = row[wanted], 0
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
        row, top, filled, bar = scores[query], lists[query], 0, -np.inf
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
