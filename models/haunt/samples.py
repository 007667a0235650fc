"""Training samples: questions from the training period, asked as the test's are."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.kit import Checkins, Context, Queries
from bench.kit.queries import training_queries
from bench.kit.ragged import Ragged

from .candidates import Candidates, Scout
from .index import index_of
from .settings import HauntSettings

_CELLS_AT_ONCE, _MAX_BLOCK = 1 << 19, 1024
_FIRST_WINDOW, _WINDOW_SHARE = 0.25, 1 / 8
_MAX_TARGETS = 32


@dataclass(frozen=True, eq=False)
class Samples:
    queries: Queries
    situation: Tensor
    haunts: Candidates
    elsewhere: Candidates
    """Empty for a query that a haunt answers. Targets stand first."""
    haunt: np.ndarray
    """The position of the answer among the query's haunts, or -1."""
    targets: np.ndarray
    """How many of its places elsewhere are answers."""

    def take(self, chosen: np.ndarray) -> "Samples":
        lists = (self.haunts.take(chosen), self.elsewhere.take(chosen))
        return Samples(self.queries[chosen], self.situation[chosen], *lists, self.haunt[chosen], self.targets[chosen])


def make_samples(train: Checkins, scout: Scout, settings: HauntSettings, context: Context) -> Samples:
    returns = context.task == "next"
    queries, targets = _steps(train, scout, context) if returns else _windows(train, scout, settings.windows)
    latest = np.arange(len(queries))[-(settings.max_samples // (1 if returns else 10)) :]
    queries, targets = queries[latest], targets.take(latest)

    found = [scout.haunts(queries[block]) for block in _blocks(np.arange(len(queries)), _MAX_BLOCK)]
    situation, haunts = torch.cat([each[1] for each in found]), Candidates.join([each[0] for each in found])
    del found
    haunt, owner = np.full(len(queries), -1), haunts.pois.owner
    hits = np.flatnonzero(haunts.pois.values == targets.values[targets.offsets[:-1]][owner])
    haunt[owner[hits]] = hits - haunts.pois.offsets[owner[hits]]

    explores, parts = np.flatnonzero(haunt < 0), []
    count = settings.negatives * (1 if returns else 3)
    for block in _blocks(explores, min(_CELLS_AT_ONCE // train.n_pois + 1, _MAX_BLOCK)):
        context.progress(0, "gathering evidence")
        parts.append(
            scout.elsewhere(queries[block], haunts.pois.take(block), count, (targets.take(block), context.rng))[0]
        )
    joined, lengths = Candidates.join(parts), np.zeros(len(queries), np.int64)
    lengths[explores] = joined.pois.lengths
    elsewhere = Candidates(Ragged.from_lengths(lengths, joined.pois.values), joined.evidence, joined.weight)
    return Samples(queries, situation, haunts, elsewhere, haunt, targets.lengths * (haunt < 0))


def _blocks(positions: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(positions, -(-len(positions) // size) or 1)


def _steps(train: Checkins, scout: Scout, context: Context) -> tuple[Queries, Ragged]:
    queries, answers = training_queries(train, context.target_time)
    kept = np.flatnonzero(scout.listed_at[answers] < queries.cutoff)
    return queries[kept], Ragged(np.arange(len(kept) + 1), answers[kept])


def _windows(train: Checkins, scout: Scout, count: int) -> tuple[Queries, Ragged]:
    """At each of several cut-offs, the users who soon went somewhere new, with those places."""
    finds = np.flatnonzero(index_of(train).rows.is_new & (train.poi < train.n_pois))
    last, parts, start = np.full(train.n_users, -1), [], 0
    for cutoff in (np.linspace(_FIRST_WINDOW, 1 - _WINDOW_SHARE / 3, count) * len(train)).astype(int):
        np.maximum.at(last, train.user[start:cutoff], np.arange(start, cutoff))
        rows, start = finds[(cutoff <= finds) & (finds < cutoff + _WINDOW_SHARE * len(train))], cutoff
        rows = rows[scout.listed_at[train.poi[rows]] < cutoff]
        users, owner = np.unique(train.user[rows], return_inverse=True)
        groups = Ragged.from_groups(owner, len(users))
        starts = groups.offsets[:-1]
        first = Ragged.from_slices(
            train.poi[rows[groups.values]], starts, starts + groups.lengths.clip(0, _MAX_TARGETS)
        )
        parts.append((users, last[users], np.full(len(users), cutoff), first.lengths, first.values))
    user, lasts, cutoffs, lengths, pois = map(np.concatenate, zip(*parts, strict=True))
    return Queries(train, user, lasts, cutoffs), Ragged.from_lengths(lengths, pois)
