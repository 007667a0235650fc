"""Visit counts that fade with age."""

import numpy as np

from bench.kit import Queries


def recent_visits(queries: Queries, half_life_days: float) -> np.ndarray:
    history, time = queries.history(), queries.log.time
    age_days = (time[queries.last][history.owner] - time[history.values]) / 86_400
    return queries.sum_by_poi(history, 0.5 ** (age_days / half_life_days))
