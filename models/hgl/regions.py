"""Stay-point regions and the edges between them (Algorithm 1 and section 3.1.2).

A region is named by its last row. The region of a row therefore ends at that row, and can never hold what
the user did next.
"""

from functools import cached_property

import numba
import numpy as np

from bench.kit import Checkins
from bench.kit.geo import distance_km
from bench.kit.ragged import Ragged

from .settings import HglSettings


class Regions:
    """A check-in joins the open region if it is within both limits of the user's previous one."""

    def __init__(self, log: Checkins, settings: HglSettings) -> None:
        self.log, self.settings = log, settings
        previous, limit_seconds = log.previous, settings.region_minutes * 60
        near = distance_km(log.lat, log.lon, log.lat[previous], log.lon[previous]) <= settings.region_km
        joins = (previous >= 0) & near & (log.time - log.time[previous] <= limit_seconds)
        first, self.centroid = _follow(previous, joins, np.column_stack([log.lat, log.lon]))
        self.first = first
        """For each row, the first row of its region."""

        # A region closes at the user's next check-in, or at the first row of anyone past the time limit.
        closes_at = np.searchsorted(log.time, log.time + limit_seconds, side="right")
        later = np.flatnonzero(previous >= 0)
        closes_at[previous[later]] = np.minimum(closes_at[previous[later]], later)
        whole = np.setdiff1d(np.arange(len(log)), previous[joins])
        self.whole = whole[np.argsort(closes_at[whole], kind="stable")]
        """The regions that grow no further, in the order in which they close."""
        self.closes_at = closes_at[self.whole]

    def members(self, regions: np.ndarray) -> Ragged:
        position = self.log.timeline_position
        return Ragged.from_slices(self.log.timelines.values, position[self.first[regions]], position[regions] + 1)

    def neighbours(self, regions: np.ndarray) -> np.ndarray:
        """Each region, its user's latest earlier ones, and other users' most similar closed ones; -1 pads."""
        own = [regions]
        for _ in range(self.settings.own_regions):
            own.append(np.where(own[-1] < 0, -1, self.log.previous[self.first[own[-1]]]))
        asked, (sizes, holders) = self._poi_sets(regions), self._index
        similar = np.full((len(regions), self.settings.similar_regions), -1)
        if similar.size:
            visible = np.searchsorted(self.closes_at, regions, side="right")
            _most_similar(
                (asked.offsets, asked.values, self.log.user[regions], visible),
                (holders.offsets, holders.values, self._whole_user, sizes),
                self.settings.min_jaccard,
                similar,
            )
        return np.column_stack([*own, np.append(self.whole, -1)[similar]]).astype(np.int32)

    @cached_property
    def _whole_user(self) -> np.ndarray:
        return self.log.user[self.whole]

    @cached_property
    def _index(self) -> tuple[np.ndarray, Ragged]:
        """How many POIs each whole region has, and each POI's whole regions."""
        sets = self._poi_sets(self.whole)
        by_poi = Ragged.from_groups(sets.values, self.log.n_pois)
        return sets.lengths, Ragged(by_poi.offsets, sets.owner[by_poi.values])

    def _poi_sets(self, regions: np.ndarray) -> Ragged:
        """Each region's distinct catalogue POIs."""
        members, n_pois = self.members(regions), self.log.n_pois
        poi = self.log.poi[members.values]
        region, poi = np.divmod(np.unique((members.owner * n_pois + poi)[poi < n_pois]), n_pois)
        return Ragged.from_lengths(np.bincount(region, minlength=len(regions)), poi)


@numba.njit(cache=True)
def _follow(previous: np.ndarray, joins: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its region's first row and its centroid so far."""
    first, size, centroid = np.arange(len(joins)), np.ones(len(joins)), position.copy()
    for row in np.flatnonzero(joins):
        before = previous[row]
        first[row], size[row] = first[before], size[before] + 1
        centroid[row] = centroid[before] + (position[row] - centroid[before]) / size[row]
    return first, centroid


@numba.njit(cache=True)
def _most_similar(
    asking: tuple[np.ndarray, ...], index: tuple[np.ndarray, ...], min_jaccard: float, found: np.ndarray
) -> None:
    """Fill each row of `found` with whole regions, by Jaccard similarity and then by recency."""
    offsets, pois, user, visible = asking
    starts, holders, holder_user, sizes = index
    shared, met = np.zeros(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    best = np.empty(found.shape[1])
    for query in range(len(found)):
        count = 0
        for poi in pois[offsets[query] : offsets[query + 1]]:
            regions = holders[starts[poi] : starts[poi + 1]]
            # Latest first, so that few of them displace an earlier find.
            for region in regions[: np.searchsorted(regions, visible[query])][::-1]:
                if holder_user[region] != user[query]:
                    met[count] = region
                    count += shared[region] == 0
                    shared[region] += 1
        best[:] = -1
        top = found[query]
        for region in met[:count]:
            jaccard = shared[region] / (offsets[query + 1] - offsets[query] + sizes[region] - shared[region])
            shared[region] = 0
            place = len(top)
            while jaccard >= min_jaccard and place > 0 and (jaccard, region) > (best[place - 1], top[place - 1]):
                place -= 1
                if place + 1 < len(top):
                    best[place + 1], top[place + 1] = best[place], top[place]
                best[place], top[place] = jaccard, region
