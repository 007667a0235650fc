"""Ranking sparse scores without writing out the catalogue for each query. The ranks are those of the dense scores."""

import numba
import numpy as np
from scipy import sparse

from bench.errors import ModelError
from bench.kit import Model, Queries
from bench.kit.jit import compiled
from bench.kit.sparse_scores import SparseModel, SparseScores

_UNLISTED, _LISTED, _MASKED = 0, 1, 2


def scores_sparsely(model: Model) -> bool:
    """A subclass that overrides `score` is ranked by that."""
    return getattr(model.score, "__func__", None) is SparseModel.score


class SparseRanker:
    def __init__(self, model: SparseModel) -> None:
        self._model = model
        self._prior = np.zeros(0)
        self._order = np.zeros(0, np.int64)

    def rank(
        self,
        queries: Queries,
        query: np.ndarray,
        poi: np.ndarray,
        masked: sparse.csr_array,
        ranks: np.ndarray,
        top: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill `ranks` for the targets `poi` of the ascending `query`. It returns the top lists, and their scores."""
        scores = self._model.score_sparsely(queries)
        _check(scores, len(queries), queries.log.n_pois)
        if not np.array_equal(scores.prior, self._prior):
            self._prior = np.array(scores.prior, np.float64)
            self._order = np.argsort(-self._prior, kind="stable")
        lists = np.full((len(queries), top), -1, np.int32)
        list_scores = np.full((len(queries), top), -np.inf)
        target_starts = np.searchsorted(query, np.arange(len(queries) + 1))
        numbers = (scores.pois.offsets, scores.pois.values, masked.indptr, masked.indices, target_starts, poi)
        # Copies of one type spare a compilation for each kind of array.
        _rank(
            (self._prior, self._order),
            *(np.require(each, np.int64, ["C", "W"]) for each in numbers),
            np.require(scores.gains, np.float64, ["C", "W"]),
            (ranks, lists, list_scores),
        )
        return lists, list_scores


def _check(scores: SparseScores, n_queries: int, n_pois: int) -> None:
    """The kernel checks no bounds."""
    pois = scores.pois
    is_shaped = np.shape(scores.prior) == (n_pois,) and np.shape(scores.gains) == pois.values.shape
    covers_values = len(pois) == n_queries and pois.offsets[0] == 0 and pois.offsets[-1] == len(pois.values)
    if not (is_shaped and covers_values and (pois.lengths >= 0).all()):
        raise ModelError(
            "its sparse scores need a prior for each POI, a list for each query and a gain for each entry."
        )
    if pois.values.min(initial=0) < 0 or pois.values.max(initial=0) > n_pois:
        raise ModelError(f"its sparse scores list a POI that is not from 0 to {n_pois}.")
    if np.isnan(scores.prior).any() or np.isnan(scores.gains).any():
        raise ModelError("some of its scores are NaN.")


@compiled()
def _rank(
    shared: tuple[np.ndarray, ...],
    starts: np.ndarray,
    pois: np.ndarray,
    masked_starts: np.ndarray,
    masked: np.ndarray,
    target_starts: np.ndarray,
    targets: np.ndarray,
    gains: np.ndarray,
    answers: tuple[np.ndarray, ...],
) -> None:
    """A target's place in the prior's order is corrected for each POI that its query lists or masks."""
    prior, order = shared
    ranks, lists, list_scores = answers
    n_pois = len(prior)
    gain = np.zeros(n_pois)
    state = np.zeros(n_pois, np.int8)
    touched = np.empty(n_pois, np.int64)
    for query in range(len(lists)):
        count = 0
        for poi in masked[masked_starts[query] : masked_starts[query + 1]]:
            state[poi] = _MASKED
            touched[count] = poi
            count += 1
        for entry in range(starts[query], starts[query + 1]):
            poi = pois[entry]
            if poi == n_pois:
                continue
            gain[poi] += gains[entry]
            if state[poi] == _UNLISTED:
                state[poi] = _LISTED
                touched[count] = poi
                count += 1

        for target in range(target_starts[query], target_starts[query + 1]):
            wanted = targets[target]
            if wanted == n_pois:
                continue
            score = gain[wanted] + prior[wanted]
            ahead = _priors_ahead(prior, order, score, wanted)
            for poi in touched[:count]:
                ahead -= _is_ahead(prior[poi], poi, score, wanted)
                ahead += state[poi] == _LISTED and _is_ahead(gain[poi] + prior[poi], poi, score, wanted)
            ranks[target] = ahead + 1

        if lists.shape[1]:
            for poi in touched[:count]:
                if state[poi] == _LISTED:
                    _insert(lists[query], list_scores[query], poi, gain[poi] + prior[poi])
            for poi in order:
                if state[poi] == _UNLISTED and not _insert(lists[query], list_scores[query], poi, prior[poi]):
                    break
        for poi in touched[:count]:
            gain[poi] = 0
            state[poi] = _UNLISTED


@numba.njit(inline="always")
def _is_ahead(score: float, poi: int, other_score: float, other: int) -> bool:
    return (score > other_score) | ((score == other_score) & (poi < other))


@numba.njit(inline="always")
def _priors_ahead(prior: np.ndarray, order: np.ndarray, score: float, wanted: int) -> int:
    low = 0
    high = len(order)
    while low < high:
        middle = (low + high) // 2
        if _is_ahead(prior[order[middle]], order[middle], score, wanted):
            low = middle + 1
        else:
            high = middle
    return low


@numba.njit
def _insert(top: np.ndarray, scores: np.ndarray, poi: int, score: float) -> bool:
    """Put a POI in its place in a top list. It returns whether it was good enough."""
    place = len(top)
    while place > 0 and (top[place - 1] < 0 or _is_ahead(score, poi, scores[place - 1], top[place - 1])):
        place -= 1
        if place + 1 < len(top):
            top[place + 1] = top[place]
            scores[place + 1] = scores[place]
    if place < len(top):
        top[place] = poi
        scores[place] = score
    return place < len(top)
