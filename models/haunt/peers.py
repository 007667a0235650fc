"""Evidence from other people: those who share the user's places, and friends. Only first visits count."""

import numpy as np

from bench.kit.jit import compiled

from .index import Index, Moments, RaggedArrays
from .loops import count_below, largest

PEER_COLUMNS = ("similar_users",) * 4 + ("friends",) * 2
_PLACES = 128
_VISITORS = 128
_FINDS = 256


def ask_peers(index: Index, moments: Moments, count: int) -> np.ndarray:
    """The (queries, PEER_COLUMNS, POIs) votes of the `count` most similar users and of friends."""
    votes = np.zeros((len(moments.user), len(PEER_COLUMNS), len(index.category)), np.float32)
    _ask(index, moments, count, np.zeros((len(index.finds.offsets) - 1, 2)), votes)
    return votes


@compiled(fastmath=True, nogil=True, error_model="numpy")
def _ask(index: Index, moments: Moments, count: int, shared: np.ndarray, votes: np.ndarray) -> None:
    """`shared` has two zeros for each user, in which the overlap with a query's user is summed."""
    rows = index.rows
    met = np.empty(len(shared), np.int64)
    likeness = np.empty(len(shared))
    for query in range(len(votes)):
        if moments.last[query] < 0:
            continue
        user = moments.user[query]
        cutoff = moments.cutoff[query]
        now = moments.day[query]
        own = votes[query]
        places = _before(index.finds, user, cutoff)[-_PLACES:][::-1]
        found = 0
        for back, row in enumerate(places):
            visitors = _before(index.visitors, rows.poi[row], cutoff)
            rarity = 1 / np.sqrt(len(visitors))
            for visit in visitors[-_VISITORS:]:
                other = rows.user[visit]
                if other != user:
                    # The slot is written every time and kept only for a new user, which spares a branch.
                    met[found] = other
                    found += shared[other, 0] == 0
                    shared[other, 0] += rarity
                    # Being at one place at nearly the same time suggests a companion.
                    shared[other, 1] += (
                        rarity / (1 + back / 8) * (1 + 4 / (1 + 24 * abs(rows.day[visit] - rows.day[row])))
                    )
        others = met[:found]
        for peer, other in enumerate(others):
            size = len(_before(index.finds, other, cutoff))
            shared[other, 0] /= np.sqrt((size + 5) * (len(places) + 5))
            shared[other, 1] /= np.sqrt((size + 5) * 10)
            likeness[peer] = shared[other, 0] + shared[other, 1]
        for peer in largest(likeness[:found], count):
            plain = shared[others[peer], 0]
            lately = shared[others[peer], 1]
            finds = _before(index.finds, others[peer], cutoff)[-_FINDS:]
            for row in finds:
                poi = rows.poi[row]
                age = now - rows.day[row]
                own[0, poi] += plain / np.sqrt(len(finds))
                own[1, poi] += 50 * plain**3
                own[2, poi] += 5 * lately**2
                own[3, poi] += lately / (1 + age / 7)
        for other in others:
            shared[other, 0] = 0
            shared[other, 1] = 0
        friends = index.friends.values[index.friends.offsets[user] : index.friends.offsets[user + 1]]
        for friend in friends:
            for row in _before(index.finds, friend, cutoff)[-_FINDS:]:
                own[4, rows.poi[row]] += 0.1 / np.sqrt(len(friends))
                own[5, rows.poi[row]] += 0.3 / (1 + (now - rows.day[row]) / 14)


@compiled()
def _before(lists: RaggedArrays, which: int, cutoff: int) -> np.ndarray:
    """The rows of one list that lie before the cut-off."""
    rows = lists.values[lists.offsets[which] : lists.offsets[which + 1]]
    return rows[: count_below(rows, cutoff)]
