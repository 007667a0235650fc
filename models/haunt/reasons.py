"""Why a place was ranked, in words for the user."""

from collections.abc import Sequence

import numpy as np

from bench.kit.ragged import Ragged

_SHOWN = 3
_LEAST_SHARE = 0.25
# For each group: its words, and the side of the average on which its first column must lie for them to be true.
_WORDS = {
    "frequency": ("you often come here", 1),
    "recency": ("you were here lately", 1),
    "steps": ("you have come here next before", 1),
    "rhythm": ("it suits the time", 0),
    "distance": ("it is nearby", -1),
    "area": ("it is in an area that you know", 1),
    "category": ("you like this kind of place", 1),
    "popularity": ("it is popular", 0),
    "crowd_steps": ("others go here next", 1),
    "similar_users": ("people who share your places go here", 1),
    "friends": ("your friends go here", 1),
}
GROUPS = tuple(_WORDS)
UNWEIGHED = "a rough match by distance and by where others go"


def contributions(columns: Sequence[str], lists: Ragged, evidence: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(candidates, groups): slope times excess over the query's average; 0 where the words would be false."""
    totals = np.zeros((len(lists), len(columns)), np.float32)
    np.add.at(totals, lists.owner, evidence)
    excess = evidence - (totals / np.maximum(lists.lengths, 1)[:, None])[lists.owner]
    member = np.array(columns)[:, None] == np.array(GROUPS)
    sides = np.array([side for _, side in _WORDS.values()])
    return (slopes * excess) @ member * ((excess[:, member.argmax(axis=0)] * sides > 0) | (sides == 0))


def in_words(contribution: np.ndarray, otherwise: str) -> str:
    """The main ones of one candidate, the largest first."""
    words = [text for text, _ in _WORDS.values()]
    main = np.argsort(-contribution, kind="stable")[:_SHOWN]
    return "; ".join(words[at] for at in main if contribution[at] > _LEAST_SHARE * contribution.max()) or otherwise
