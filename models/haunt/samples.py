"""Training samples: questions from the training period, asked as the test's are."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.kit import Checkins, Context, ModelError, Queries
from bench.kit.queries import training_rows
from bench.kit.ragged import Ragged

from .candidates import ELSEWHERE_COLUMNS, HAUNT_COLUMNS, Candidates, Scout
from .habits import SITUATION_COLUMNS
from .index import index_of
from .settings import HauntSettings

_FIRST_WINDOW = 0.25
_WINDOW_SHARE = 1 / 8
_MAX_TARGETS = 32
_PLACED_SECONDS = 3 * 3600


@dataclass(frozen=True, eq=False)
class Samples:
    queries: Queries
    situation: Tensor
    haunts: Candidates
    elsewhere: Candidates
    """The lists are empty for queries that a haunt answers. In the others, the targets stand first."""
    haunt: np.ndarray
    """The position of the answer among the query's haunts, or -1."""
    targets: np.ndarray
    """How many of its places elsewhere are answers."""

    def take(self, chosen: np.ndarray) -> Samples:
        lists = (self.haunts.take(chosen), self.elsewhere.take(chosen))
        return Samples(self.queries[chosen], self.situation[chosen], *lists, self.haunt[chosen], self.targets[chosen])


def make_samples(train: Checkins, scout: Scout, settings: HauntSettings, context: Context) -> Samples:
    returns = context.task == "next"
    queries, targets = _steps(train, scout, settings, context) if returns else _windows(train, scout, settings.windows)
    latest = np.arange(len(queries))[-(settings.max_samples // (1 if returns else 10)) :]
    queries = queries[latest]
    targets = targets.take(latest)

    count = len(queries)
    if count == 0:
        raise ModelError("no training check-in is at a place that was in the catalogue by then. It needs more data.")
    situation = torch.empty(count, len(SITUATION_COLUMNS))

    def haunts_of(block: np.ndarray) -> Candidates:
        context.progress(0, "gathering evidence")
        found, situation[block] = scout.haunts(queries[block])
        return found

    parts = ((block, haunts_of(block)) for block in _blocks(np.arange(count), scout.block_size * 8))
    most_haunts = count * settings.haunts if returns else 0
    haunts = Candidates.collect(parts, count, (most_haunts, len(HAUNT_COLUMNS)))
    haunt = np.full(count, -1)
    owner = haunts.pois.owner
    hits = np.flatnonzero(haunts.pois.values == targets.values[targets.offsets[:-1]][owner])
    haunt[owner[hits]] = hits - haunts.pois.offsets[owner[hits]]
    explores = np.flatnonzero(haunt < 0)
    negatives = settings.negatives * (1 if returns else 3)

    def elsewhere_of(block: np.ndarray) -> Candidates:
        context.progress(0, "gathering evidence")
        drawn = (targets.take(block), context.rng)
        return scout.elsewhere(queries[block], haunts.pois.take(block), negatives, drawn)[0]

    parts = ((block, elsewhere_of(block)) for block in _blocks(explores, scout.block_size))
    room = len(explores) * negatives + len(targets.values)
    elsewhere = Candidates.collect(parts, count, (room, len(ELSEWHERE_COLUMNS)))
    return Samples(queries, situation, haunts, elsewhere, haunt, np.where(haunt < 0, targets.lengths, 0))


def _blocks(positions: np.ndarray, size: int) -> list[np.ndarray]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def _steps(train: Checkins, scout: Scout, settings: HauntSettings, context: Context) -> tuple[Queries, Ragged]:
    """The training queries of `next`, each with its one target."""
    rows = training_rows(train)
    is_timed = context.rng.random(len(rows)) < (1 if context.target_time else settings.timed_share)
    is_placed = context.rng.random(len(rows)) < settings.placed_share
    queries = _here_and_now(train, rows, is_timed, is_placed)
    answers = train.poi[rows]
    kept = np.flatnonzero(scout.listed_at(train)[answers] < queries.cutoff)
    return queries[kept], Ragged(np.arange(len(kept) + 1), answers[kept])


def _here_and_now(train: Checkins, rows: np.ndarray, is_timed: np.ndarray, is_placed: np.ndarray) -> Queries:
    """The queries that these rows answer, some with the time of the visit and some with the user's position.

    A log does not say where people were between check-ins. So a check-in that came shortly before the target is
    hidden, and only its position is given.
    """
    before = train.previous[rows]
    is_recent = train.time[rows] - train.time[before] <= _PLACED_SECONDS
    is_placed = is_placed & is_recent & (train.previous[before] >= 0) & ~np.isnan(train.lat[before])
    last = np.where(is_placed, train.previous[before], before)
    cutoff = np.where(is_timed, Queries.before(train, rows, with_target_time=True).cutoff, before + 1)
    present = np.full((len(rows), 4), np.nan)
    present[is_placed, :2] = np.column_stack([train.lat, train.lon])[before[is_placed]]
    present[is_timed, 2:] = np.column_stack([train.time, train.local_time])[rows[is_timed]]
    return Queries(train, train.user[rows], last, np.where(is_placed, before, cutoff), present=present)


def _windows(train: Checkins, scout: Scout, count: int) -> tuple[Queries, Ragged]:
    """At each of several cut-offs, the users who soon went somewhere new, with those places."""
    finds = np.flatnonzero(index_of(train).rows.is_new & (train.poi < train.n_pois))
    last = np.full(train.n_users, -1)
    parts = []
    start = 0
    for cutoff in (np.linspace(_FIRST_WINDOW, 1 - _WINDOW_SHARE / 3, count) * len(train)).astype(int):
        np.maximum.at(last, train.user[start:cutoff], np.arange(start, cutoff))
        rows = finds[(cutoff <= finds) & (finds < cutoff + _WINDOW_SHARE * len(train))]
        start = cutoff
        rows = rows[scout.listed_at(train)[train.poi[rows]] < cutoff]
        users, owner = np.unique(train.user[rows], return_inverse=True)
        groups = Ragged.from_groups(owner, len(users))
        starts = groups.offsets[:-1]
        first = Ragged.from_slices(
            train.poi[rows[groups.values]], starts, starts + groups.lengths.clip(0, _MAX_TARGETS)
        )
        parts.append((users, last[users], np.full(len(users), cutoff), first.lengths, first.values))
    user, lasts, cutoffs, lengths, pois = map(np.concatenate, zip(*parts, strict=True))
    return Queries(train, user, lasts, cutoffs), Ragged.from_lengths(lengths, pois)
