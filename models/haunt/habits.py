"""Evidence from the user's own visits to a place: how often, how lately, after what, and at which times.

Each past check-in casts a set of votes for its place. A vote is large when the moment before that check-in was like
the present one. A place's evidence is its share of each kind of vote.
"""

from typing import NamedTuple

import numpy as np

from bench.kit.jit import compiled

from .index import N_PRESENT, Moments, RaggedArrays, Rows
from .loops import largest, mean_at, put

_VOTES = ("frequency",) * 4 + ("recency",) * 5 + ("steps",) * 13 + ("rhythm",) * 12
HABIT_COLUMNS = (*_VOTES, "frequency", "frequency", *("recency",) * 6)
SITUATION_COLUMNS = (*_VOTES, *("",) * (7 + N_PRESENT))
PRESENT_COLUMNS = slice(-3 - N_PRESENT, -3)
_N_VOTES = len(_VOTES)
_N_HABITS = len(HABIT_COLUMNS)
_N_SITUATION = len(SITUATION_COLUMNS)


class _Tally(NamedTuple):
    """Room for one query's votes. Each place in its history has a slot."""

    slot_of: np.ndarray
    """For each POI, its slot or -1."""
    place: np.ndarray
    sums: np.ndarray
    seen: np.ndarray
    """How many check-ins ago: the last visit, the one before, and the first."""
    total: np.ndarray


def find_haunts(
    rows: Rows, history: RaggedArrays, moments: Moments, listed_at: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each query's number of haunts, their POIs, their evidence, and each query's situation."""
    depths = np.diff(history.offsets)
    room = np.minimum(depths, limit).sum()
    counts = np.zeros(len(depths), np.int64)
    pois = np.empty(room, np.int64)
    evidence = np.empty((room, _N_HABITS), np.float32)
    situation = np.zeros((len(depths), _N_SITUATION), np.float32)
    votes = np.empty((depths.max(), _N_VOTES), np.float32)
    tally = _Tally(
        slot_of=np.full(len(listed_at) + 1, -1),
        place=np.empty(len(votes), np.int64),
        sums=np.empty_like(votes),
        seen=np.empty((len(votes), 3), np.int64),
        total=np.empty(_N_VOTES, np.float32),
    )
    filled = _find(rows, history, moments, listed_at, limit, votes, tally, (counts, pois, evidence, situation))
    return counts, pois[:filled], evidence[:filled], situation


@compiled(fastmath=True, nogil=True, error_model="numpy")
def _find(
    rows: Rows,
    history: RaggedArrays,
    moments: Moments,
    listed_at: np.ndarray,
    limit: int,
    votes: np.ndarray,
    tally: _Tally,
    answers: tuple[np.ndarray, ...],
) -> int:
    """Fill the answers of `find_haunts`, and return the number of haunts in all."""
    counts, pois, evidence, situation = answers
    _, place, sums, seen, total = tally
    priority = np.empty(len(votes))
    filled = 0
    for query in range(len(counts)):
        past = history.values[history.offsets[query] : history.offsets[query + 1]][::-1]
        if not len(past):
            continue
        now = moments.own_day[query]
        _vote(rows, past, len(listed_at), moments, query, votes)
        slots = _count_votes(rows.poi, past, votes, tally)
        for slot in range(slots):
            is_listed = place[slot] < len(listed_at) and listed_at[place[slot]] < moments.cutoff[query]
            priority[slot] = sums[slot, 1] + sums[slot, 7] if is_listed else -1
        for slot in largest(priority[:slots], limit):
            own = evidence[filled]
            for kind in range(_N_VOTES):
                own[kind] = np.sqrt(sums[slot, kind] / (total[kind] + np.float32(0.5))) * 3
            own[_N_VOTES] = np.log(sums[slot, 0]) / 2
            own[_N_VOTES + 1] = np.log(sums[slot, 1] + 0.01) / 2
            for which in range(3):
                own[_N_VOTES + 2 + which] = np.log(now - rows.day[past[seen[slot, which]]] + 0.01) / 3
            own[-3] = np.log1p(seen[slot, 0]) / 2
            own[-2] = seen[slot, 0] == 0
            own[-1] = seen[slot, 0] == 1
            pois[filled] = place[slot]
            counts[query] += 1
            filled += 1
        about = situation[query]
        for kind in range(_N_VOTES):
            about[kind] = np.log1p(total[kind]) / 3
        for which, depth in enumerate((len(past), 20, 4, 1)):
            about[_N_VOTES + which] = mean_at(rows.is_new, past[:depth])
        put(about, _N_VOTES + 4, moments.present[query])
        about[-3] = rows.gap[past[0]] / 3
        about[-2] = moments.gap[query] / 3
        about[-1] = mean_at(rows.gap, past[:20]) / 3
    return filled


@compiled(fastmath=True)
def _count_votes(poi_of: np.ndarray, past: np.ndarray, votes: np.ndarray, tally: _Tally) -> int:
    """Sum the votes by place, and return the number of places."""
    slot_of, place, sums, seen, total = tally
    total[:] = 0
    slots = 0
    for back, row in enumerate(past):
        poi = poi_of[row]
        if slot_of[poi] < 0:
            slot_of[poi] = slots
            place[slots] = poi
            sums[slots] = 0
            seen[slots] = back
            slots += 1
        slot = slot_of[poi]
        if sums[slot, 0] == 1:
            seen[slot, 1] = back
        seen[slot, 2] = back
        for kind in range(_N_VOTES):
            sums[slot, kind] += votes[back, kind]
            total[kind] += votes[back, kind]
    for poi in place[:slots]:
        slot_of[poi] = -1
    return slots


@compiled(fastmath=True, error_model="numpy")
def _vote(rows: Rows, past: np.ndarray, n_pois: int, moments: Moments, query: int, votes: np.ndarray) -> None:
    """Fill a row of `votes` for each of the user's rows in `past`, which stand latest first."""
    last = past[0]
    count = len(past)
    now = moments.own_day[query]
    clock = moments.clock[query]
    gap = moments.gap[query]
    stays = not moments.has_moved[query]
    last_clock = clock if now == rows.day[last] else rows.clock[last]
    # How each check-in resembles the last one. The spare entries stand for what came before the first.
    same, kin, near, on_time = np.zeros((4, count + 3))
    for back, row in enumerate(past):
        squared_km = 0.0
        for axis in range(3):
            squared_km += (rows.point[row, axis] - moments.point[query, axis]) ** 2
        kin[back] = stays and rows.category[row] == rows.category[last]
        near[back] = 1 / (1 + squared_km / 0.1)
        same[back] = stays and rows.poi[row] == rows.poi[last] and (rows.poi[row] < n_pois or squared_km < 1e-4)
        on_time[back] = _bell(_hours_apart(rows.clock[row], last_clock), 1.5)
    in_trajectory = 1.0
    by_8 = 1.0
    by_32 = 1.0
    for back, row in enumerate(past):
        age = now - rows.day[row]
        before = back + 1
        hours = _hours_apart(rows.clock[row], clock)
        fresh = 2 ** (-age / 14)
        fading = 1 / (1 + age / 20)
        continues = rows.gap[row] < 0
        like_gap = _bell(rows.gap[row] - gap, 1.0)
        same_weekday = int(rows.clock[row]) % 7 == int(clock) % 7
        same_kind_of_day = (rows.clock[row] % 7 >= 5) == (clock % 7 >= 5)
        second_order = count > 1 and before + 1 < count and rows.poi[past[before + 1]] == rows.poi[past[1]]
        step = fading * (1.0 if continues else 0.3)
        at_hour = fading * _bell(hours, 1.2)
        frequency = (1.0, 2 ** (-age / 60), fresh, fading * continues)
        recency = (
            2 ** (-age / 3),
            1.0 * (int(rows.clock[row] - 0.17) == int(clock - 0.17)),
            by_8,
            by_32,
            in_trajectory,
        )
        steps = (
            same[before],
            same[before] * step,
            same[before] * by_32,
            same[before] * step * second_order,
            same[before] * step * on_time[before],
            same[before] * fading * like_gap,
            same[before] * at_hour,
            kin[before] * step,
            near[before] * step,
            near[before] * step * on_time[before] * same_kind_of_day,
            near[before] * fading * like_gap,
            (same[before + 1] + same[before + 2] / 2) * step,
            same[back - 1] * fading if back else 0.0,
        )
        rhythm = (
            fading * _bell(hours, 0.3),
            at_hour,
            fading * _bell(hours - 2.5, 1.5),
            fading * _bell(hours - 6, 2.5),
            fading * _bell(abs(hours) - 12, 3.0),
            fading * _bell(hours + 4, 2.5),
            at_hour * same_kind_of_day,
            _bell(hours, 2.0) * same_weekday * np.sqrt(fading),
            np.sqrt(fading) * same_weekday,
            np.sqrt(fading) * (int(rows.clock[row]) % 7 == int(clock + 1) % 7),
            step * on_time[before] * same_kind_of_day,
            fading * like_gap,
        )
        for kind, vote in enumerate(frequency + recency + steps + rhythm):
            votes[back, kind] = vote
        in_trajectory = in_trajectory * continues
        by_8 *= 0.917
        by_32 *= 0.9786


@compiled(fastmath=True, error_model="numpy")
def _hours_apart(clock: float, other: float) -> float:
    """How many hours later in the day `clock` is than `other`, from −12 to 12. Both are in days."""
    return 24 * (clock - other - np.floor(clock - other + 0.5))


@compiled(fastmath=True, error_model="numpy")
def _bell(offset: float, width: float) -> float:
    """A bell-shaped weight that is 1 at no offset, and has heavier tails than a Gaussian."""
    return 1 / (1 + (offset / width) ** 2 / 2) ** 2
