"""The queries of validation or test, with what only the grader may know."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from bench.kit.queries import Queries
from bench.kit.ragged import Ragged
from bench.protocol.pairs import Pairs
from bench.protocol.rows import Step


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """Queries with their targets. A model is given `queries` and nothing else of this."""

    queries: Queries
    query: np.ndarray
    """For each target, its query. They ascend."""
    poi: np.ndarray
    """For each target, its POI; `n_pois` if it is outside the catalogue, which is a miss for every model."""
    rows: np.ndarray
    """For each target, its row in the split's log through its own part."""
    masked: sparse.csr_array | None = None
    """(queries, n_pois) POIs that are left out of the ranking."""
    candidates: sparse.csr_array | None = None
    """(queries, n_pois) the only POIs that are ranked, if the protocol narrows the catalogue. None is masked."""
    pairs: Pairs | None = None
    """For `ctr`."""
    steps: list[Step] = field(default_factory=list)
    """From the part's check-ins to these targets."""

    def sample(self, size: int) -> EvaluationSet:
        """At most `size` queries, spread evenly."""
        if len(self.queries) <= size:
            return self
        return self.take(np.arange(size) * len(self.queries) // size)[0]

    def take(self, chosen: np.ndarray) -> tuple[EvaluationSet, np.ndarray]:
        """These queries, in this order, for ranking; and the positions that their targets have here."""
        targets = Ragged.from_groups(self.query, len(self.queries)).take(chosen)
        kept = targets.values
        taken = EvaluationSet(
            queries=self.queries[chosen],
            query=targets.owner,
            poi=self.poi[kept],
            rows=self.rows[kept],
            masked=None if self.masked is None else self.masked[chosen],
            candidates=None if self.candidates is None else self.candidates[chosen],
        )
        return taken, kept

    def target_matrix(self) -> sparse.csr_array:
        """(queries, n_pois) the targets that are in the catalogue."""
        shape = (len(self.queries), self.queries.log.n_pois)
        is_listed = self.poi < shape[1]
        cells = (self.query[is_listed], self.poi[is_listed])
        return sparse.csr_array((np.ones(is_listed.sum(), bool), cells), shape=shape)

    def left_out(self, chosen: slice | np.ndarray) -> sparse.csr_array:
        """(chosen queries, n_pois) the POIs that are not ranked."""
        if self.candidates is not None:
            return sparse.csr_array(~self.candidates[chosen].toarray())
        if self.masked is not None:
            return self.masked[chosen]
        return sparse.csr_array((len(self.queries.user[chosen]), self.queries.log.n_pois), dtype=bool)

    def is_ranked(self, query: np.ndarray, poi: np.ndarray) -> np.ndarray:
        """Whether each of these catalogue POIs is a candidate of its query."""
        if not len(query) or (self.candidates is None and self.masked is None):
            return np.ones(len(query), bool)
        if self.candidates is not None:
            return np.asarray(self.candidates[query, poi]).ravel()
        assert self.masked is not None
        return ~np.asarray(self.masked[query, poi]).ravel()

    def arrays(self) -> list[np.ndarray | None]:
        """All that is asked and graded, but for the log."""
        queries = self.queries
        arrays = [queries.user, queries.last, queries.cutoff, queries.target_time, queries.target_local_time]
        arrays += [self.query, self.poi, self.rows]
        for matrix in (self.masked, self.candidates):
            if matrix is not None:
                arrays += [matrix.indptr, matrix.indices]
        if self.pairs is not None:
            arrays += [self.pairs.query, self.pairs.poi]
        return arrays
