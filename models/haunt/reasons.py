"""How much each group of evidence raised a place above the query's other candidates."""

from collections.abc import Sequence

import numpy as np

from bench.kit.ragged import Ragged

GROUPS = (
    "frequency",
    "recency",
    "steps",
    "rhythm",
    "distance",
    "area",
    "category",
    "popularity",
    "crowd_steps",
    "similar_users",
    "friends",
)


def contributions(columns: Sequence[str], lists: Ragged, evidence: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The (candidates, groups) sums, over a group's columns, of the slope times the excess over the query's mean."""
    totals = np.zeros((len(lists), len(columns)), np.float32)
    np.add.at(totals, lists.owner, evidence)
    excess = evidence - (totals / np.maximum(lists.lengths, 1)[:, None])[lists.owner]
    return (slopes * excess) @ (np.array(columns)[:, None] == np.array(GROUPS))
