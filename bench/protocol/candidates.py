"""The candidates of `--negatives`. Draws are hashes of the query, so every model and seed gets the same."""

import numpy as np
from scipy import sparse

from bench.data.hashing import mix
from bench.errors import InputError
from bench.protocol.evaluation_set import EvaluationSet
lazy from bench.protocol.draws import draw_others

_MAX_DRAWS = 200_000_000


def sample_candidates(evaluation_set: EvaluationSet, negatives: int) -> sparse.csr_array:
    """For each query, this many places besides its targets, drawn evenly from those that it would rank."""
    queries = evaluation_set.queries
    shape = (len(queries), queries.log.n_pois)
    negatives = min(negatives, shape[1])
    if len(queries) * negatives > _MAX_DRAWS:
        raise InputError(
            f"--negatives would draw {len(queries) * negatives:,} places in all, and the limit is {_MAX_DRAWS:,}. "
            "Give fewer, or rank the whole catalogue."
        )
    excluded = evaluation_set.target_matrix()
    if evaluation_set.masked is not None:
        excluded = excluded + evaluation_set.masked
    seeds = mix(queries.user, queries.last)
    drawn = draw_others(seeds, excluded.indptr.astype(np.int64), excluded.indices.astype(np.int64), shape[1], negatives)
    query, column = np.nonzero(drawn >= 0)
    return sparse.csr_array((np.ones(len(query), bool), (query, drawn[query, column])), shape=shape)
