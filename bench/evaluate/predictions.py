"""What a model, or a system outside poimark, has answered to a problem's queries."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Rankings:
    """The answers to the queries of one evaluation set."""

    ranks: np.ndarray
    """For each target, its rank from 1, or `MISS`."""
    top: np.ndarray
    """(queries, K) each query's best POIs, padded with -1."""
    top_scores: np.ndarray
    """Their scores."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model gives all that its task asks. An outside system may give only the lists, or only the pairs."""

    test: Rankings | None = None
    validation: Rankings | None = None
    test_pairs: np.ndarray | None = None
    validation_pairs: np.ndarray | None = None
    """For `ctr`, a score for each entry of the evaluation set's `pairs.poi`; NaN where that has no POI."""
    ranking_seconds: float | None = None
    pair_seconds: float | None = None
    """How long the test queries took."""
