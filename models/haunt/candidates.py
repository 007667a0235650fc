"""The places that the network weighs for each query, with their evidence."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.kit import Checkins, Queries
from bench.kit.ragged import Ragged

from .habits import HABIT_COLUMNS, find_haunts
from .index import RaggedArrays, index_of, moments_of, nth_visits
from .peers import PEER_COLUMNS, ask_peers
from .places import PLACE_COLUMNS, describe_places, leads_from_last
from .settings import HauntSettings

HAUNT_COLUMNS = (*HABIT_COLUMNS, *PLACE_COLUMNS)
ELSEWHERE_COLUMNS = (*PEER_COLUMNS, "frequency", *PLACE_COLUMNS)
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Candidates:
    """A list of POIs for each query, with a row of evidence for each entry of those lists."""

    pois: Ragged
    evidence: Tensor
    """The (candidates, columns) evidence, in half precision."""
    weight: np.ndarray
    """How many POIs each stands for in a sampled softmax."""

    def take(self, queries: np.ndarray) -> Candidates:
        """The candidates of the queries at these positions."""
        kept = Ragged.from_ranges(self.pois.offsets[queries], self.pois.offsets[queries + 1])
        evidence = self.evidence.index_select(0, torch.from_numpy(kept.values))
        return Candidates(Ragged(kept.offsets, self.pois.values[kept.values]), evidence, self.weight[kept.values])

    @classmethod
    def collect(
        cls, parts: Iterable[tuple[np.ndarray, Candidates]], n_queries: int, shape: tuple[int, int]
    ) -> Candidates:
        """Join the candidates of ascending blocks of queries.

        `shape` is an upper bound on that of the evidence, since memory that is never written costs nothing.
        """
        lengths = np.zeros(n_queries, np.int64)
        filled = 0
        pois = np.empty(shape[0], np.int64)
        weight = np.empty(shape[0], np.float32)
        evidence = torch.empty(shape, dtype=torch.half)
        for block, part in parts:
            span = slice(filled, filled + len(part.weight))
            filled = span.stop
            lengths[block] = part.pois.lengths
            pois[span] = part.pois.values
            weight[span] = part.weight
            evidence[span] = part.evidence
        return cls(Ragged.from_lengths(lengths, pois[:filled]), evidence[:filled], weight[:filled])


class Scout:
    """Finds each query's candidates, and gathers their evidence from the rows before its cut-off."""

    def __init__(self, train: Checkins, settings: HauntSettings, task: str) -> None:
        self._settings = settings
        self._returns = task == "next"
        self._checkins_to_be_listed = max(int(train.popularity.min()), 1)
        self._appeal = (train.visitors if settings.popularity else np.ones(train.n_pois)).astype(np.float32)
        self.block_size = min(_CELLS_AT_ONCE // train.n_pois + 1, 1024)
        """How many queries `elsewhere` should be given at once."""

    def listed_at(self, log: Checkins) -> np.ndarray:
        """For each POI, the row of `log` at which it has as many check-ins as the catalogue asks for.

        A POI is offered only after that row, since to offer it earlier would tell of its later check-ins. The rows
        are counted in the log that the cut-offs refer to, because the training rows need not be its first ones.
        """
        return nth_visits(log, self._checkins_to_be_listed)

    def haunts(self, queries: Queries) -> tuple[Candidates, Tensor]:
        """The user's own places, most used first, and each query's situation. In `topk` the lists are empty."""
        index = index_of(queries.log)
        history = self._history(queries)
        moments = moments_of(queries)
        limit = self._settings.haunts if self._returns else 0
        counts, pois, habits, situation = find_haunts(index.rows, history, moments, self.listed_at(queries.log), limit)
        offered = Ragged.from_lengths(counts, pois)
        evidence = np.hstack([habits, describe_places(index, history, moments, RaggedArrays.of(offered))])
        return Candidates(offered, _half(evidence), np.ones(len(pois), np.float32)), torch.from_numpy(situation)

    def elsewhere(
        self, queries: Queries, haunts: Ragged, count: int, drawn: tuple[Ragged, np.random.Generator] | None = None
    ) -> tuple[Candidates, np.ndarray]:
        """A shortlist of other places, and the (queries, POIs) rough chances by which it was chosen.

        `drawn` holds targets, which are put first, and a generator: the list is then a priority sample.
        """
        settings = self._settings
        index = index_of(queries.log)
        history = self._history(queries)
        moments = moments_of(queries)
        votes = ask_peers(index, moments, settings.peers)
        leads = leads_from_last(index, moments, self._appeal)
        visits = queries.sum_by_poi(Ragged(*history))
        is_open = self.listed_at(queries.log) < queries.cutoff[:, None]
        is_open[haunts.owner, haunts.values] = False
        if not self._returns:
            is_open &= visits == 0
        chances = np.zeros(is_open.shape, np.float32)
        for is_used, share, lead in (
            (True, 0.1, self._appeal),
            (settings.distance, 1 if self._returns else 0.3, leads[:, 0]),
            (settings.crowd_steps, 0.4 if self._returns else 0.1, leads[:, 1]),
            (settings.similar_users, 0.8, votes[:, 0]),
            (settings.similar_users, 0.2, votes[:, 2]),
            (settings.friends, 0.1, votes[:, 4]),
        ):
            if not is_used:
                continue
            masked = lead * is_open
            chances += masked * (share / (masked.sum(axis=1, keepdims=True) + np.float32(1e-20)))
        chances /= chances.sum(axis=1, keepdims=True) + np.float32(1e-20)
        offered, weight = _shortlist(chances, count, drawn)
        owner = offered.owner
        others = np.column_stack(
            [np.log1p(100 * votes[owner, :, offered.values]), np.log1p(visits[owner, offered.values])]
        )
        evidence = np.hstack(
            [others, describe_places(index, history, moments, RaggedArrays.of(offered))], dtype=np.float32
        )
        return Candidates(offered, _half(evidence), weight), chances

    def _history(self, queries: Queries) -> RaggedArrays:
        return RaggedArrays.of(queries.history(self._settings.history))


def _shortlist(
    chances: np.ndarray, count: int, drawn: tuple[Ragged, np.random.Generator] | None
) -> tuple[Ragged, np.ndarray]:
    """Priority sampling (Duffield, Lund and Thorup, 2007) keeps likely POIs for sure, and any sum unbiased."""
    priority = chances
    count = min(count, chances.shape[1] - 1)
    if drawn:
        targets, rng = drawn
        priority = chances / (1 - rng.random(chances.shape, np.float32))
        priority[targets.owner, targets.values] = 0
    order = np.argpartition(-priority, count, axis=1)[:, : count + 1]
    best = np.take_along_axis(priority, order, axis=1)
    owner, place = np.nonzero(best[:, :count] > 0)
    pois = order[owner, place]
    weight = np.ones(len(owner), np.float32)
    if drawn:
        weight = np.concatenate(
            [np.ones(len(targets.values), np.float32), np.maximum(best[owner, count] / chances[owner, pois], 1)]
        )
        owner = np.concatenate([targets.owner, owner])
        pois = np.concatenate([targets.values, pois])
    groups = Ragged.from_groups(owner, len(chances))
    return Ragged(groups.offsets, pois[groups.values]), weight[groups.values]


def _half(evidence: np.ndarray) -> Tensor:
    return torch.from_numpy(evidence).half()
