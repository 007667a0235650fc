"""What a model may show of itself in the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Facts:
    """A small table: for each row's name, its figures by column."""

    title: str
    rows: Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Embeddings:
    """Named (POIs, width) tables of vectors. Each is drawn in two dimensions, coloured by category."""

    title: str
    views: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Layer:
    """One set of points on the map of a case study."""

    name: str
    positions: np.ndarray
    """The (points, 2) latitudes and longitudes."""
    weights: np.ndarray | None = None
    """The (points,) weights, from 0 to 1, which set the sizes of the points."""


@dataclass(frozen=True)
class CaseStudy:
    """What the model looked at for one query. The trajectory, the top answers and the truth are added to it."""

    title: str
    layers: Sequence[Layer]


Exhibit = Facts | Embeddings | CaseStudy
