"""Evidence from other people: those who share the user's places, and friends. Only first visits count."""

import numpy as np

from bench.kit.jit import compiled

from .index import Index, Moments, RaggedArrays

PEER_COLUMNS = ("similar_users",) * 4 + ("friends",) * 2
_PLACES = 128
_VISITORS = 128
_FINDS = 256


@compiled(fastmath=True, nogil=True, error_model="numpy")
def ask_peers(index: Index, moments: Moments, count: int) -> np.ndarray:
    """The (queries, PEER_COLUMNS, POIs) votes of the `count` most similar users and of friends."""
    rows = index.rows
    n_users = len(index.finds.offsets) - 1
    votes = np.zeros((len(moments.user), len(PEER_COLUMNS), len(index.category)), np.float32)
    shared = np.zeros((n_users, 2))
    met = np.empty(n_users, np.int64)
    for query in np.flatnonzero(moments.last >= 0):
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
        sizes = np.array([len(_before(index.finds, other, cutoff)) for other in others])
        plain = shared[others, 0] / np.sqrt((sizes + 5) * (len(places) + 5))
        lately = shared[others, 1] / np.sqrt((sizes + 5) * 10)
        for peer in np.argsort(-(plain + lately), kind="mergesort")[:count]:
            finds = _before(index.finds, others[peer], cutoff)[-_FINDS:]
            for row in finds:
                poi = rows.poi[row]
                age = now - rows.day[row]
                own[0, poi] += plain[peer] / np.sqrt(len(finds))
                own[1, poi] += 50 * plain[peer] ** 3
                own[2, poi] += 5 * lately[peer] ** 2
                own[3, poi] += lately[peer] / (1 + age / 7)
        shared[others] = 0
        friends = index.friends.values[index.friends.offsets[user] : index.friends.offsets[user + 1]]
        for friend in friends:
            for row in _before(index.finds, friend, cutoff)[-_FINDS:]:
                own[4, rows.poi[row]] += 0.1 / np.sqrt(len(friends))
                own[5, rows.poi[row]] += 0.3 / (1 + (now - rows.day[row]) / 14)
    return votes


@compiled(inline="always")
def _before(lists: RaggedArrays, which: int, cutoff: int) -> np.ndarray:
    """The rows of one list that lie before the cut-off."""
    rows = lists.values[lists.offsets[which] : lists.offsets[which + 1]]
    return rows[: np.searchsorted(rows, cutoff)]
