"""What describes a check-in: user, POI, hour, weekday, two grid squares and its category's text."""

from pathlib import Path

import numpy as np
from scipy import sparse

from bench.kit import Catalogue, Checkins
from bench.kit.geo import Grid
from bench.kit.graphs import incidence, normalise_rows
from bench.kit.text import text_vectors

POI_FIELD = 1
_DISTRICT_KM = 2
_STREET_KM = 0.25


class Features:
    """Numbers each field's values. One past the last value of a field stands for "unknown"."""

    def __init__(self, train: Checkins) -> None:
        self._grids = [Grid(train.lat, train.lon, side_km) for side_km in (_DISTRICT_KM, _STREET_KM)]
        self.sizes = [train.n_users, train.n_pois, 24, 7, *map(len, self._grids), train.n_categories]

    def of(self, log: Checkins) -> np.ndarray:
        """The (rows, fields) numbers that describe each check-in of the log."""
        cells = [grid.cell(log.lat, log.lon) for grid in self._grids]
        return np.column_stack(
            [np.minimum(log.user, log.n_users), log.poi, log.hour, log.weekday, *cells, log.category]
        )


def category_vectors(catalogue: Catalogue, text_encoder: str, cache_dir: Path) -> sparse.csr_array:
    """Fixed vectors for the categories, then zero for "none": their text's, or the mean of one-hot names."""
    if text_encoder and catalogue.category_names:
        texts = [name.replace("|", ", ") for name in catalogue.category_names]
        return sparse.csr_array(np.pad(text_vectors(texts, text_encoder, cache_dir), ((0, 1), (0, 0))))
    return normalise_rows(incidence(catalogue.category_tags, max(catalogue.n_tags, 1)))
