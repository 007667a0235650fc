"""Evidence that any place has: where it lies, what kind it is, and how everyone has used it up to the cut-off."""

import numpy as np

from bench.kit.jit import compiled

from .index import CROWD_HALF_LIVES, Index, Moments, RaggedArrays
from .loops import count_below

_AREA_KM = np.array([0.15, 0.7, 3, 30], np.float32)
_ANCHORS = 96
_RECENT_VISITS = 256
PLACE_COLUMNS = (
    *("distance",) * 3,
    *("area",) * (len(_AREA_KM) + 3),
    *("category",) * 5,
    *("popularity",) * (len(CROWD_HALF_LIVES) + 2),
    *("rhythm",) * 5,
    *("crowd_steps",) * 3,
)
# The first column of each group.
_AREA = PLACE_COLUMNS.index("area")
_CATEGORY = PLACE_COLUMNS.index("category")
_POPULARITY = PLACE_COLUMNS.index("popularity")
_RHYTHM = PLACE_COLUMNS.index("rhythm")
_STEPS = PLACE_COLUMNS.index("crowd_steps")


def describe_places(index: Index, history: RaggedArrays, moments: Moments, candidates: RaggedArrays) -> np.ndarray:
    """The (candidates, PLACE_COLUMNS) evidence, with a row for each entry of `candidates`."""
    evidence = np.zeros((len(candidates.values), len(PLACE_COLUMNS)), np.float32)
    _locate(index, history, moments, candidates, evidence)
    shares = np.zeros((index.tags.values.max(initial=-1) + 1, 5))
    _match_tastes(index, history, moments, candidates, shares, evidence)
    _count_crowd(index, moments, candidates, evidence)
    _follow_crowd(index, moments, candidates, evidence)
    return evidence


@compiled(fastmath=True, nogil=True, error_model="numpy")
def _locate(
    index: Index, history: RaggedArrays, moments: Moments, candidates: RaggedArrays, evidence: np.ndarray
) -> None:
    """Distances from the latest check-ins, and the density of the places that the user has found."""
    rows = index.rows
    one = np.float32(1)
    anchors = np.empty(_ANCHORS, np.int64)
    fading = np.empty(_ANCHORS, np.float32)
    for query in range(len(moments.user)):
        past = history.values[history.offsets[query] : history.offsets[query + 1]][::-1]
        if not len(past):
            continue
        first = candidates.offsets[query]
        pois = candidates.values[first : candidates.offsets[query + 1]]
        # Each column is worked out in a contiguous row, so that the loops over POIs are vectorised.
        sums = np.zeros((_CATEGORY, len(pois)), np.float32)
        x = np.empty(len(pois), np.float32)
        y = np.empty(len(pois), np.float32)
        z = np.empty(len(pois), np.float32)
        for poi in range(len(pois)):
            x[poi] = index.point[0, pois[poi]]
            y[poi] = index.point[1, pois[poi]]
            z[poi] = index.point[2, pois[poi]]
        for back, row in enumerate(past[:3]):
            at = rows.point[row] if back else moments.point[query]
            for poi in range(len(pois)):
                squared_km = (x[poi] - at[0]) ** 2 + (y[poi] - at[1]) ** 2 + (z[poi] - at[2]) ** 2
                sums[back, poi] = np.log(squared_km + np.float32(1e-3)) / 4
        n_anchors = 0
        total = np.float32(0)
        for row in past:
            if rows.is_new[row] and n_anchors < _ANCHORS:
                anchors[n_anchors] = row
                fading[n_anchors] = 1 / (1 + (moments.own_day[query] - rows.day[row]) / 3)
                total += fading[n_anchors]
                n_anchors += 1
        squared = np.empty(len(pois), np.float32)
        for anchor, row in enumerate(anchors[:n_anchors]):
            at_x, at_y, at_z = rows.point[row]
            for poi in range(len(pois)):
                squared[poi] = (x[poi] - at_x) ** 2 + (y[poi] - at_y) ** 2 + (z[poi] - at_z) ** 2
            for column in range(_AREA, _CATEGORY - 1):
                plain = column - _AREA < len(_AREA_KM)
                scale = _AREA_KM[column - _AREA if plain else 2 * (column - _AREA - len(_AREA_KM))] ** 2
                share = one / np.float32(n_anchors) if plain else fading[anchor] / total
                density = sums[column]
                for poi in range(len(pois)):
                    density[poi] += share * scale / (scale + squared[poi])
        usual = past[:: len(past) // 32 + 1]
        for row in usual:
            at_x, at_y, at_z = rows.point[row]
            density = sums[-1]
            for poi in range(len(pois)):
                squared_km = (x[poi] - at_x) ** 2 + (y[poi] - at_y) ** 2 + (z[poi] - at_z) ** 2
                density[poi] += one / np.float32(len(usual)) / (one + 4 * one * squared_km)
        for column in range(_CATEGORY):
            for poi in range(len(pois)):
                value = sums[column, poi]
                evidence[first + poi, column] = value if column < _AREA else np.log(value + np.float32(1e-4)) / 2 + 2


@compiled(fastmath=True, nogil=True, error_model="numpy")
def _match_tastes(
    index: Index,
    history: RaggedArrays,
    moments: Moments,
    candidates: RaggedArrays,
    shares: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """The share of the user's check-ins that have a place's category names, under five weightings."""
    rows = index.rows
    starts, tags = index.tags
    total = np.empty(5)
    for query in range(len(moments.user)):
        last = moments.last[query]
        total[:] = 1
        shares[:] = 0
        for row in history.values[history.offsets[query] : history.offsets[query + 1]]:
            age = moments.own_day[query] - rows.day[row]
            apart = rows.clock[row] - moments.clock[query]
            follows = rows.previous[row] >= 0 and rows.category[rows.previous[row]] == rows.category[last]
            at_hour = 1 / (1 + (12 * (apart - np.floor(apart + 0.5))) ** 4)
            weights = (1 / (1 + age / 30), 1.0 * rows.is_new[row], 1.0 * follows, at_hour, 1 / (1 + age * 4) ** 2)
            for kind, weight in enumerate(weights):
                total[kind] += weight
                for at in range(starts[rows.category[row]], starts[rows.category[row] + 1]):
                    shares[tags[at], kind] += weight
        for pair in range(candidates.offsets[query], candidates.offsets[query + 1]):
            category = index.category[candidates.values[pair]]
            for kind in range(5):
                for at in range(starts[category], starts[category + 1]):
                    share = np.sqrt(shares[tags[at], kind] / total[kind])
                    evidence[pair, _CATEGORY + kind] += 3 * share / (starts[category + 1] - starts[category])


@compiled(fastmath=True, nogil=True, error_model="numpy")
def _count_crowd(index: Index, moments: Moments, candidates: RaggedArrays, evidence: np.ndarray) -> None:
    """Decayed counts, the ages of the first and last check-in, and when in the day and week people come."""
    starts, visits = index.visits
    day = index.rows.day
    running = index.running
    counts = len(CROWD_HALF_LIVES)
    for query in range(len(moments.user)):
        angle = 2 * np.pi * (moments.clock[query] % 1)
        weekend = moments.clock[query] % 7 >= 5
        turns = (np.cos(angle), np.sin(angle), np.cos(2 * angle), np.sin(2 * angle))
        for pair in range(candidates.offsets[query], candidates.offsets[query + 1]):
            first, stop = starts[candidates.values[pair]], starts[candidates.values[pair] + 1]
            visible = count_below(visits[first:stop], moments.cutoff[query])
            if not visible:
                continue
            row = visits[first + visible - 1]
            age = moments.day[query] - day[row]
            for kind in range(counts):
                decay = np.float32(1) if kind in (0, 2) else np.exp2(np.float32(-age / CROWD_HALF_LIVES[kind]))
                evidence[pair, _POPULARITY + kind] = np.log(running[row, kind] * decay + np.float32(0.1)) / 2
            evidence[pair, _RHYTHM - 2] = np.log(np.float32(age + 0.01)) / 3
            evidence[pair, _RHYTHM - 1] = np.log(np.float32(moments.day[query] - day[visits[first]] + 1)) / 2 - 2
            for at in (0, 2):
                cos, sin = running[row, counts + at] / (visible + 2), running[row, counts + at + 1] / (visible + 2)
                evidence[pair, _RHYTHM + at] = 2 * (cos * turns[at] + sin * turns[at + 1])
                evidence[pair, _RHYTHM + at + 1] = 2 * (sin * turns[at] - cos * turns[at + 1])
            evidence[pair, _RHYTHM + 4] = (running[row, -1] - visible * 2 / 7) / (visible + 2) * (4 if weekend else -2)


@compiled(fastmath=True, nogil=True, error_model="numpy")
def _follow_crowd(index: Index, moments: Moments, candidates: RaggedArrays, evidence: np.ndarray) -> None:
    """How often others went to each candidate around their visits to the user's latest places."""
    steps = np.zeros((3, len(index.category) + 1), np.float32)
    for query in range(len(moments.user)):
        _crowd_steps(index, moments, query, steps)
        for pair in range(candidates.offsets[query], candidates.offsets[query + 1]):
            for kind in range(3):
                evidence[pair, _STEPS + kind] = np.log1p(100 * steps[kind, candidates.values[pair]]) / 2


@compiled(fastmath=True, error_model="numpy")
def _crowd_steps(index: Index, moments: Moments, query: int, steps: np.ndarray) -> None:
    """Fill the three rows of `steps` with where others went, for each POI.

    The rows count the step right after the user's last place, the few steps before and after it, and the few steps
    before and after the user's earlier places.
    """
    rows = index.rows
    starts, visits = index.visits
    user = moments.user[query]
    last = moments.last[query]
    cutoff = moments.cutoff[query]
    steps[:] = 0
    # A user who has moved on is no longer at the last check-in's place, so that counts as an earlier one.
    for back in range(1 if moments.has_moved[query] else 0, 4):
        if last < 0:
            return
        poi = rows.poi[last]
        last = rows.previous[last]
        if poi == len(index.category):
            continue
        there = visits[starts[poi] : starts[poi + 1]]
        there = there[: count_below(there, cutoff)][-(_RECENT_VISITS // (4 if back else 1)) :]
        share = 1 / ((len(there) + 5) * max(back, 1))
        around = 2 if back else 1
        for row in there:
            if rows.user[row] == user:
                continue
            after = rows.following[row]
            before = rows.previous[row]
            if not back and after < cutoff:
                steps[0, rows.poi[after]] += share * (1 if rows.gap[after] < -1 else 0.2)
            for _ in range(3):
                if after < cutoff:
                    steps[around, rows.poi[after]] += share / (1 + np.sqrt(rows.day[after] - rows.day[row]))
                    after = rows.following[after]
                if before >= 0:
                    steps[around, rows.poi[before]] += share / (1 + np.sqrt(rows.day[row] - rows.day[before])) / 2
                    before = rows.previous[before]


@compiled(fastmath=True, nogil=True, error_model="numpy")
def leads_from_last(index: Index, moments: Moments, appeal: np.ndarray) -> np.ndarray:
    """The (queries, 2, POIs) leads: each POI's `appeal`, decayed by distance, and the crowd's steps to it."""
    leads = np.zeros((len(moments.user), 2, len(appeal)), np.float32)
    steps = np.zeros((3, len(appeal) + 1), np.float32)
    x, y, z = (index.point[0], index.point[1], index.point[2])
    for query in range(len(leads)):
        if moments.last[query] < 0:
            continue
        at_x, at_y, at_z = moments.point[query]
        near = leads[query, 0]
        followed = leads[query, 1]
        _crowd_steps(index, moments, query, steps)
        for poi in range(len(appeal)):
            km = np.sqrt((x[poi] - at_x) ** 2 + (y[poi] - at_y) ** 2 + (z[poi] - at_z) ** 2 + np.float32(0.02))
            near[poi] = appeal[poi] / (km * np.sqrt(km))
            followed[poi] = steps[0, poi] + steps[1, poi] + steps[2, poi]
    return leads
