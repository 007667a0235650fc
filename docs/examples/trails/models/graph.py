"""Where people go from each place."""

import numpy as np
from scipy import sparse

from bench.kit import Checkins
from bench.kit.graphs import normalise_rows


def step_graph(train: Checkins) -> sparse.csr_array:
    before, after = train.transitions()
    steps = (train.poi[before], train.poi[after])
    return normalise_rows(sparse.csr_array((np.ones(len(after)), steps), (train.n_pois, train.n_pois)))
