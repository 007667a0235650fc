"""The global level: density clusters of regions, joined by the cosine of their categories (section 3.1.3)."""

import math

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN
from sklearn.preprocessing import StandardScaler, normalize

from bench.kit.checkins import DAY_SECONDS
from bench.kit.graphs import incidence, normalise_rows
from bench.kit.ragged import Ragged
from bench.kit.sessions import Sessions

from .settings import HglSettings

# DBSCAN holds every point's neighbours at once. Merging points on a fine grid bounds how many each can have.
_MAX_FITTED_REGIONS = 100_000
_STEPS_IN_EPS = 8


class Clusters:
    """Fitted on the training regions. Any region, noise included, belongs to its nearest core point's cluster."""

    def __init__(self, regions: Sessions, category_vectors: sparse.csr_array, settings: HglSettings) -> None:
        self._weights = np.array([1, 1, settings.time_weight])
        stride = math.ceil(len(regions.whole) / _MAX_FITTED_REGIONS)
        fitted = regions.whole[::stride]
        self._scaler = StandardScaler().fit(_features(regions, fitted))
        step = settings.eps / _STEPS_IN_EPS
        spots, counts = np.unique(np.round(self._points(regions, fitted) / step), axis=0, return_counts=True)
        points = spots * step
        # A hair more, so that rounding never decides whether spots exactly eps apart are neighbours.
        reach = settings.eps + step / (4 * _STEPS_IN_EPS)
        density = DBSCAN(reach, min_samples=settings.min_samples).fit(points, sample_weight=counts)
        cores = density.core_sample_indices_
        # Where no spot is dense enough, all regions form one cluster.
        self._cores = KDTree(points[cores] if len(cores) else points[:1])
        self._core_cluster = density.labels_[cores] if len(cores) else np.zeros(1, np.int64)
        self.neighbours = self._join(regions, category_vectors, settings)
        """The (clusters, at most `cluster_neighbours`) similar clusters, most similar first, padded with -1."""

    def __len__(self) -> int:
        return int(self._core_cluster.max()) + 1

    def assign(self, regions: Sessions, chosen: np.ndarray) -> np.ndarray:
        """The cluster of each chosen region."""
        return self._core_cluster[self._cores.query(self._points(regions, chosen))[1]]

    def _points(self, regions: Sessions, chosen: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self._scaler.transform(_features(regions, chosen))) * self._weights

    def _join(self, regions: Sessions, category_vectors: sparse.csr_array, settings: HglSettings) -> np.ndarray:
        """Eq. 1, on mean category vectors that are centred, since raw BERT vectors are all alike."""
        members = regions.members(regions.whole)
        categories = Ragged(members.offsets, regions.log.category[members.values])
        children = Ragged.from_groups(self.assign(regions, regions.whole), len(self))
        shares = normalise_rows(incidence(children, len(members))) @ normalise_rows(
            incidence(categories, category_vectors.shape[0])
        )
        vectors = (shares @ category_vectors).toarray()
        unit = normalize(vectors - vectors.mean(axis=0))
        cosine = unit @ unit.T
        np.fill_diagonal(cosine, -np.inf)
        nearest = np.argsort(-cosine, axis=1, kind="stable")[:, : settings.cluster_neighbours]
        return np.where(np.take_along_axis(cosine, nearest, axis=1) > settings.min_cosine, nearest, -1)


def _features(regions: Sessions, chosen: np.ndarray) -> np.ndarray:
    """The (chosen, 3) latitude and longitude of each region's centroid, and the time of day at which it began."""
    return np.column_stack([regions.centroid[chosen], regions.log.local_time[regions.first[chosen]] % DAY_SECONDS])
