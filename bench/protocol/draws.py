"""The compiled loops that draw negatives."""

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
    chosen = np.full(len(query), -1)
    taken = np.empty(len(visited[1]), np.int64)
    for pair in range(len(query)):
        options = pools[1][pools[0][pool[pair]] : pools[0][pool[pair] + 1]]
        count = 0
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


@compiled()
def draw_others(seeds: np.ndarray, starts: np.ndarray, excluded: np.ndarray, n_pois: int, count: int) -> np.ndarray:
    """(queries, count) distinct POIs that are not among each query's excluded ones, uniformly; -1 pads."""
    drawn = np.full((len(seeds), count), -1, np.int32)
    taken_by = np.full(n_pois, -1)
    for query in range(len(seeds)):
        own = excluded[starts[query] : starts[query + 1]]
        taken_by[own] = query
        state = seeds[query]
        found = 0
        while found < min(count, n_pois - len(own)):
            # SplitMix64, written out so that no version of a library changes the draws.
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            poi = np.int64((bits ^ (bits >> np.uint64(31))) % np.uint64(n_pois))
            if taken_by[poi] != query:
                taken_by[poi] = query
                drawn[query, found] = poi
                found += 1
    return drawn
