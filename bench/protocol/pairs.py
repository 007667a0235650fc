"""The frozen negatives of `ctr`. Draws are hashes of user and POI, so no seed or library changes them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bench.data.hashing import mix
from bench.kit.checkins import Catalogue
from bench.kit.geo import nearest_points
from bench.kit.ragged import Ragged
lazy from bench.protocol.draws import draw_unvisited

_NEARBY_POIS = 50


@dataclass(frozen=True, eq=False)
class Pairs:
    query: np.ndarray
    poi: np.ndarray
    """(pairs, 4): the place visited, then a uniform, a nearby and a same-category negative, or -1."""


def draw_pairs(
    catalogue: Catalogue, users: np.ndarray, query: np.ndarray, poi: np.ndarray, visited: sparse.csr_array
) -> Pairs:
    """Pair each target in the catalogue with places that are not in its query's row of `visited`."""

    usable = (poi < len(catalogue)) & (np.diff(visited.indptr)[query] < len(catalogue))
    query, poi = query[usable], poi[usable]
    everywhere = Ragged.from_groups(np.zeros(len(catalogue), np.int64), 1), np.zeros_like(poi)
    pools = (everywhere, _nearby(catalogue, poi), _same_category(catalogue, users[query], poi))
    seen = visited.indptr.astype(np.int64), visited.indices.astype(np.int64)
    negatives = [
        draw_unvisited((lists.offsets, lists.values.astype(np.int64)), pool, seen, query, mix(users[query], poi, kind))
        for kind, (lists, pool) in enumerate(pools)
    ]
    return Pairs(query, np.column_stack([poi, *negatives]))


def _nearby(catalogue: Catalogue, poi: np.ndarray) -> tuple[Ragged, np.ndarray]:
    targets, pool = np.unique(poi, return_inverse=True)
    return Ragged.from_padded(np.sort(nearest_points(catalogue.points, targets, _NEARBY_POIS + 1), axis=1)), pool


def _same_category(catalogue: Catalogue, user: np.ndarray, poi: np.ndarray) -> tuple[Ragged, np.ndarray]:
    """The POIs that share a category name with the target. Of several names, one is drawn in proportion to its POIs."""
    tags = catalogue.category_tags.take(catalogue.category)
    by_tag = Ragged.from_groups(tags.values, catalogue.n_tags + 1)
    own = tags.take(poi)
    pois_before = np.append(0, np.cumsum(by_tag.lengths[own.values]))
    starts = pois_before[own.offsets[:-1]]
    stops = pois_before[own.offsets[1:]]
    drawn = starts + (mix(user, poi) % np.maximum(stops - starts, 1).astype(np.uint64)).astype(np.int64)
    chosen = np.append(own.values, 0)[np.searchsorted(pois_before, drawn, side="right") - 1]
    return Ragged(by_tag.offsets, tags.owner[by_tag.values]), np.where(own.lengths > 0, chosen, catalogue.n_tags)
