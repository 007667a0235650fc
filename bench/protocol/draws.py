"""The compiled loop that draws negatives."""

import numpy as np

from bench.kit.jit import compiled


@compiled()
def draw_unvisited(
    pools: tuple[np.ndarray, np.ndarray],
    pool: np.ndarray,
    visited: tuple[np.ndarray, np.ndarray],
    query: np.ndarray,
    draws: np.ndarray,
) -> np.ndarray:
    """For each pair, one unvisited POI of its pool, uniformly; or -1. Lists are (offsets, ascending values)."""
    chosen, taken = np.full(len(query), -1), np.empty(len(visited[1]), np.int64)
    for pair in range(len(query)):
        options, count = pools[1][pools[0][pool[pair]] : pools[0][pool[pair] + 1]], 0
        for seen in visited[1][visited[0][query[pair]] : visited[0][query[pair] + 1]]:
            is_own_place = seen < len(options) and options[seen] == seen  # As in the pool of all POIs.
            taken[count] = position = seen if is_own_place else np.searchsorted(options, seen)
            count += 1 if position < len(options) and options[position] == seen else 0
        if count < len(options):
            # Stepping over the taken places costs a user's history, not the catalogue.
            free = np.int64(draws[pair] % np.uint64(len(options) - count))
            for position in taken[:count]:
                free += position <= free
            chosen[pair] = options[free]
    return chosen
