"""Distances and grids on the globe."""

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

EARTH_RADIUS_KM = 6371.0
KM_PER_DEGREE = 111.2
_SAME_TOWN_DEGREES = 0.5


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The (..., 3) points on the unit sphere. Straight lines between them are in the order of the distances."""
    lat, lon = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def distance_km(lat: np.ndarray, lon: np.ndarray, other_lat: np.ndarray, other_lon: np.ndarray) -> np.ndarray:
    """The great-circle distances between positions in degrees. The arrays are broadcast against each other."""
    return km_between(unit_vectors(lat, lon), unit_vectors(other_lat, other_lon))


def km_between(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The great-circle distances between (..., 3) unit vectors."""
    chord = np.linalg.norm(points - others, axis=-1)
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / 2, 1))


def central_positions(group: np.ndarray, lat: np.ndarray, lon: np.ndarray, n_groups: int) -> np.ndarray:
    """The (2, groups) median latitudes and longitudes of the groups, with NaN for one that has no position.

    Points in two cities, or across the date line, have a median that is far from all. The nearest then stands for it.
    """
    centre = pd.DataFrame({"lat": lat, "lon": lon}).groupby(group).median().reindex(range(n_groups)).to_numpy().T.copy()
    is_off = np.abs(lat - centre[0, group]) + np.abs(lon - centre[1, group]) > _SAME_TOWN_DEGREES
    is_adrift = np.bincount(group, ~is_off & ~np.isnan(lat), n_groups) == 0
    rows = np.flatnonzero(is_off & is_adrift[group])
    rows = rows[np.lexsort((lon[rows], lat[rows], distance_km(lat[rows], lon[rows], *centre[:, group[rows]])))]
    adrift, nearest = np.unique(group[rows], return_index=True)
    centre[:, adrift] = lat[rows[nearest]], lon[rows[nearest]]
    return centre


class Grid:
    """Numbers the squares of one size that hold any of the given points."""

    def __init__(self, lat: np.ndarray, lon: np.ndarray, side_km: float) -> None:
        self._side_km = side_km
        squares = self._squares(lat, lon)
        self._occupied = np.unique(squares[~np.isnan(squares)])

    def __len__(self) -> int:
        return len(self._occupied)

    def cell(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """Each point's square; `len(self)` for a point in none of them, or without a position."""
        squares = self._squares(lat, lon)
        cell = np.searchsorted(self._occupied, squares)
        return np.where(np.append(self._occupied, np.nan)[cell] == squares, cell, len(self))

    def _squares(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        row = np.floor(KM_PER_DEGREE * lat / self._side_km)
        central_lat = (row + 0.5) * self._side_km / KM_PER_DEGREE
        column = np.floor(KM_PER_DEGREE * lon * np.cos(np.radians(central_lat)) / self._side_km)
        return row * 2.0**26 + column


def nearest_points(points: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """The (chosen, at most count) points nearest to each chosen one, nearest first. One without a position gets -1."""
    placed = np.flatnonzero(~np.isnan(points[:, 0]))
    nearest = np.full((len(chosen), min(count, len(placed))), -1, np.int32)
    answerable = np.flatnonzero(np.isin(chosen, placed))
    if len(answerable):
        tree = KDTree(points[placed])
        for block in np.array_split(answerable, nearest.size // 2**22 + 1):
            nearest[block] = placed[tree.query(points[chosen[block]], np.arange(nearest.shape[1]) + 1, workers=-1)[1]]
    return nearest
