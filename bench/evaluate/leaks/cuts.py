"""Where to cut the log, and which queries each cut can test.

A cut at row T tests the queries that may see only rows before T and whose target is not before T. A user has at most
one such query, so one cut tests many users at once.
"""

from dataclasses import dataclass

import numpy as np

from bench.protocol.evaluation_set import EvaluationSet

_ROUNDS = 4
_QUERIES_AT_FIRST = 64
_QUERIES_LATER = 16
_FEWEST_QUERIES = 4
_SCORES_PER_CUT = 1 << 22


@dataclass(frozen=True, eq=False)
class Cut:
    row: int
    """The first row that is removed."""
    queries: np.ndarray
    """Positions among the evaluation set's queries. The first is the one that the cut was made for."""
    is_first_of_its_kind: bool
    """These come before all other cuts."""


def plan_cuts(evaluation_set: EvaluationSet, first_row: int) -> list[Cut]:
    """Cuts right at the cut-offs of awkward queries, and none before `first_row`, where the period begins."""
    queries = evaluation_set.queries
    earliest = np.maximum(queries.cutoff, first_row)
    kinds = _awkward_queries(evaluation_set, first_row)
    most = min(_SCORES_PER_CUT // queries.log.n_pois, max(len(queries) // 64, _QUERIES_LATER))
    cuts: dict[int, Cut] = {}
    for turn in range(_ROUNDS):
        size = max(min(_QUERIES_LATER if turn else _QUERIES_AT_FIRST, most), _FEWEST_QUERIES)
        for anchor in (int(kind[turn]) for kind in kinds if turn < len(kind)):
            row = int(earliest[anchor])
            spans = (earliest <= row) & (row <= evaluation_set.rows)
            if anchor not in cuts:
                cuts[anchor] = Cut(row, _choose(anchor, spans, kinds, size), is_first_of_its_kind=turn == 0)
    return list(cuts.values())


def _awkward_queries(evaluation_set: EvaluationSet, first_row: int) -> list[np.ndarray]:
    """For each kind, its queries, the most telling first. The first kind is every query."""
    queries, log = evaluation_set.queries, evaluation_set.queries.log
    # A leak shows best when the target is a candidate, and is not the place that most models would name anyway.
    telling = (evaluation_set.poi < log.n_pois) * (
        1 + (evaluation_set.poi != queries.last_poi) + (queries.cutoff >= first_row)
    )
    order = np.lexsort((np.random.default_rng(0).permutation(len(queries)), -telling))
    gap_seconds = (log.time[evaluation_set.rows] - log.time[queries.last])[order]
    depth = queries.depth()[order]
    is_candidate = evaluation_set.poi[order] < log.n_pois
    return [
        order,
        order[gap_seconds == 0],
        order[queries.user[order] >= log.n_users],
        order[np.lexsort((-depth, ~is_candidate))],
        order[np.lexsort((depth, ~is_candidate))],
        order[np.lexsort((-gap_seconds, ~is_candidate))],
        order[queries.last_poi[order] == log.n_pois],
        order[(log.time[queries.cutoff] == log.time[queries.last])[order]],
    ]


def _choose(anchor: int, spans: np.ndarray, kinds: list[np.ndarray], size: int) -> np.ndarray:
    """The anchor, a few of each awkward kind, and then any others."""
    ordinary, *awkward = (kind[spans[kind]] for kind in kinds)
    wanted = np.concatenate([[anchor], *(kind[: max(size // 16, 1)] for kind in awkward), ordinary[:size]])
    return np.array(list(dict.fromkeys(wanted.tolist()))[:size])
