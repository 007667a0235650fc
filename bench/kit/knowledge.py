"""A knowledge graph of POIs and their attributes, from training rows alone."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bench.kit.checkins import DAY_SECONDS, Checkins, most_frequent
from bench.kit.geo import Grid
from bench.kit.graphs import incidence
from bench.kit.memo import once_per_log
from bench.kit.ragged import Ragged

RELATIONS = ("category", "cell", "region", "peak_hour", "peak_weekday")


@dataclass(frozen=True, eq=False)
class Attributes:
    triples: sparse.csr_array
    """The (POIs, attributes) matrix that has 1 where a POI has an attribute."""
    relation: np.ndarray
    """Each attribute's one relation, as a position in `RELATIONS`."""


@once_per_log
def poi_attributes(train: Checkins, cell_km: float = 0.5, region_km: float = 4) -> Attributes:
    """Each POI's categories, two grid squares, and commonest hour and weekday. A missing field gives no triple."""
    blocks = []
    for lists in _attribute_lists(train, (cell_km, region_km)):
        distinct, numbered = lists.renumbered()
        blocks.append(incidence(numbered, len(distinct)))
    relation = np.repeat(np.arange(len(RELATIONS)), [block.shape[1] for block in blocks])
    return Attributes(sparse.csr_array(sparse.hstack(blocks)), relation)


def _attribute_lists(train: Checkins, sides_km: tuple[float, float]) -> list[Ragged]:
    catalogue = train.catalogue
    single_values = []
    for side_km in sides_km:
        grid = Grid(catalogue.lat, catalogue.lon, side_km)
        cell = grid.cell(catalogue.lat, catalogue.lon)
        single_values.append(np.where(cell < len(grid), cell, -1))
    hour, weekday = (most_frequent(train.poi, at, train.n_pois + 1, -1)[:-1] for at in (train.hour, train.weekday))
    has_clock_times = np.ptp(train.local_time % DAY_SECONDS) > 0
    single_values += [np.where(has_clock_times, hour, -1), weekday]
    categories = catalogue.category_tags.take(catalogue.category)
    return [categories, *(Ragged.from_padded(values[:, None]) for values in single_values)]
