"""Sessions, such as trajectories or stays, and the links between them. A session is one user's consecutive check-ins.

A session is named by its last row. The session of a row therefore ends at that row, and can never hold what the user
did next.
"""

from functools import cached_property

import numpy as np

from bench.kit.checkins import Checkins
from bench.kit.jit import compiled
from bench.kit.memo import once_per_log
from bench.kit.ragged import Ragged


class Sessions:
    """A check-in joins its user's open session if it comes within the time limit, and `may_join` allows it."""

    def __init__(self, log: Checkins, limit_seconds: float, may_join: np.ndarray | bool = True) -> None:
        self.log = log
        previous = log.previous
        joins = (previous >= 0) & may_join & (log.time - log.time[previous] <= limit_seconds)
        self.position = np.column_stack([log.lat, log.lon])
        first, means = _follow(previous, joins, np.column_stack([self.position, log.time]))
        self.centroid = means[:, :2]
        self.mean_time = means[:, 2]
        """For each row, its session's mean latitude and longitude, and mean time."""
        self.first = first
        """For each row, the first row of its session."""

        # A session closes at the user's next check-in, or at the first row of anyone past the time limit.
        closes_at = np.searchsorted(log.time, log.time + limit_seconds, side="right")
        later = np.flatnonzero(previous >= 0)
        closes_at[previous[later]] = np.minimum(closes_at[previous[later]], later)
        whole = np.setdiff1d(np.arange(len(log)), previous[joins])
        self.whole = whole[np.argsort(closes_at[whole], kind="stable")]
        """The sessions that grow no further, in the order in which they close."""
        self.closes_at = closes_at[self.whole]

    def members(self, sessions: np.ndarray, limit: int | None = None) -> Ragged:
        """Each session's rows, oldest first. `limit` keeps only so many of the latest."""
        stops = self.log.timeline_position[sessions] + 1
        lengths = stops - self.log.timeline_position[self.first[sessions]]
        return Ragged.from_slices(self.log.timelines.values, stops - lengths.clip(0, limit), stops)

    def earlier(self, sessions: np.ndarray, count: int) -> np.ndarray:
        """The (sessions, count) earlier sessions of the same user, latest first, padded with -1."""
        chain = [sessions]
        for _ in range(count):
            chain.append(np.where(chain[-1] < 0, -1, self.log.previous[self.first[chain[-1]]]))
        return np.column_stack(chain)[:, 1:]

    def similar(self, sessions: np.ndarray, count: int, min_jaccard: float) -> np.ndarray:
        """The (sessions, count) sessions of others that had closed by then and share the most POIs, padded with -1."""
        sizes, holders = self._index
        found = np.full((len(sessions), count), -1)
        if found.size:
            visible = np.searchsorted(self.closes_at, sessions, side="right")
            _most_similar(
                (*self._poi_sets(sessions), self._first_visits[1], self.log.user[sessions], visible),
                (holders.offsets, holders.values, self._whole_user, sizes),
                float(min_jaccard),
                found,
            )
        return np.where(found < 0, -1, self.whole[found])

    @once_per_log
    def neighbourhoods(self, own: int, similar: int, min_jaccard: float) -> Neighbourhoods:
        """Link each session to `own` earlier ones of its user, and to `similar` ones of other users."""
        return Neighbourhoods(self, own, similar, min_jaccard)

    @cached_property
    def _whole_user(self) -> np.ndarray:
        return self.log.user[self.whole]

    @cached_property
    def _index(self) -> tuple[np.ndarray, Ragged]:
        """How many POIs each whole session has, and each POI's whole sessions."""
        sets = Ragged.from_slices(self._first_visits[1], *self._poi_sets(self.whole))
        by_poi = Ragged.from_groups(sets.values, self.log.n_pois)
        return sets.lengths, Ragged(by_poi.offsets, sets.owner[by_poi.values])

    @cached_property
    def _first_visits(self) -> tuple[np.ndarray, np.ndarray]:
        """Where in the timelines each session first comes to each catalogue POI, and those POIs."""
        rows = self.log.timelines.values
        n_pois = self.log.n_pois
        poi = self.log.poi[rows]
        positions = np.sort(np.unique(self.first[rows] * (n_pois + 1) + poi, return_index=True)[1])
        positions = positions[poi[positions] < n_pois]
        return positions, poi[positions]

    def _poi_sets(self, sessions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each session's distinct POIs, as a range of `_first_visits`. Lists would be quadratic in a long session."""
        positions = self._first_visits[0]
        place = self.log.timeline_position
        return np.searchsorted(positions, place[self.first[sessions]]), np.searchsorted(
            positions, place[sessions], "right"
        )


@compiled()
def _follow(previous: np.ndarray, joins: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its session's first row and the mean of `values` so far."""
    first = np.arange(len(joins))
    size = np.ones(len(joins))
    mean = values.copy()
    for row in np.flatnonzero(joins):
        before = previous[row]
        first[row] = first[before]
        size[row] = size[before] + 1
        mean[row] = mean[before] + (values[row] - mean[before]) / size[row]
    return first, mean


@compiled()
def _most_similar(
    asking: tuple[np.ndarray, ...], index: tuple[np.ndarray, ...], min_jaccard: float, found: np.ndarray
) -> None:
    """Fill each row of `found` with whole sessions, by Jaccard similarity and then by recency."""
    begins, ends, pois, user, visible = asking
    starts, holders, holder_user, sizes = index
    shared = np.zeros(len(sizes), np.int64)
    met = np.empty(len(sizes), np.int64)
    best = np.empty(found.shape[1])
    for query in range(len(found)):
        count = 0
        for poi in pois[begins[query] : ends[query]]:
            sessions = holders[starts[poi] : starts[poi + 1]]
            # Latest first, so that few of them displace an earlier find.
            for session in sessions[: np.searchsorted(sessions, visible[query])][::-1]:
                if holder_user[session] != user[query]:
                    # The slot is written every time and kept only for a new session, which spares a branch.
                    met[count] = session
                    count += shared[session] == 0
                    shared[session] += 1
        best[:] = -1
        top = found[query]
        for session in met[:count]:
            jaccard = shared[session] / (ends[query] - begins[query] + sizes[session] - shared[session])
            shared[session] = 0
            place = len(top)
            while jaccard >= min_jaccard and place > 0 and (jaccard, session) > (best[place - 1], top[place - 1]):
                place -= 1
                if place + 1 < len(top):
                    best[place + 1] = best[place]
                    top[place + 1] = top[place]
                best[place] = jaccard
                top[place] = session


class Neighbourhoods:
    """Each session itself, its user's latest earlier sessions, and other users' most similar closed ones."""

    def __init__(self, sessions: Sessions, own: int, similar: int, min_jaccard: float) -> None:
        self.sessions = sessions
        self._own = own
        self._similar = similar
        self._min_jaccard = min_jaccard
        self._known: np.ndarray | None = None

    def search_all(self) -> None:
        """Search once for every row, which pays when each is asked about in every epoch."""
        if self._known is None:
            blocks = np.array_split(np.arange(len(self.sessions.log)), len(self.sessions.log) // 8192 + 1)
            self._known = np.concatenate([self._search(block) for block in blocks])

    def of(self, sessions: np.ndarray) -> Ragged:
        """Each session's neighbourhood, in which it stands first itself."""
        return Ragged.from_padded(self._search(sessions) if self._known is None else self._known[sessions])

    def _search(self, sessions: np.ndarray) -> np.ndarray:
        similar = self.sessions.similar(sessions, self._similar, self._min_jaccard)
        return np.column_stack([sessions, self.sessions.earlier(sessions, self._own), similar]).astype(np.int32)
