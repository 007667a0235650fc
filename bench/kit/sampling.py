"""Training samples for pairwise losses, drawn an epoch at a time on the device."""

import numba
import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from bench.kit.simd import array_of, has_kernels, parallel_kernel


class TripleSampler:
    """Each visited (user, POI) pair once, with a uniform negative that the user has not visited.

    A user who has been everywhere has no negative, and is left out.
    """

    def __init__(self, visited: sparse.csr_array, device: str) -> None:
        visited = visited.sorted_indices()
        n_pois = visited.shape[1]
        degree = np.diff(visited.indptr)
        user = np.repeat(np.arange(len(degree)), degree)
        first = visited.indptr[user]
        # How many unvisited POIs lie below each visited one. It finds the k-th unvisited POI without retries.
        gaps_below = visited.indices - (np.arange(visited.nnz) - first)
        self._keys = torch.tensor(user * n_pois + gaps_below).to(device)
        pairs = np.stack([user, visited.indices, first, n_pois - degree[user]])
        self._pairs = torch.tensor(np.ascontiguousarray(pairs[:, pairs[3] > 0])).to(device)
        self._n_pois = n_pois

    def __len__(self) -> int:
        return self._pairs.shape[1]

    @property
    def visits(self) -> Tensor:
        """The (2, pairs) users and the POIs that they have visited."""
        return self._pairs[:2]

    def negatives(self) -> Tensor:
        """Draw (pairs,) POIs, one for each of `visits`, that its user has not visited."""
        user, _, first, unvisited = self._pairs
        kth = torch.randint_like(user, 2**62).remainder_(unvisited)
        if has_kernels(kth):
            _skip_visited(*map(array_of, (self._keys, self._pairs, kth)), self._n_pois)
            return kth
        return kth + torch.searchsorted(self._keys, user * self._n_pois + kth, right=True) - first

    def draw(self) -> Tensor:
        """Draw an epoch's (3, pairs) users, visited POIs and negatives, in a random order."""
        return shuffled(torch.vstack([self.visits, self.negatives()]))


def shuffled(samples: Tensor) -> Tensor:
    """Put the columns of a (fields, samples) tensor in a random order."""
    return samples.gather(1, torch.randperm(samples.shape[1], device=samples.device).expand_as(samples))


@parallel_kernel
def _skip_visited(keys: np.ndarray, pairs: np.ndarray, kth: np.ndarray, n_pois: int) -> None:
    """The search of `negatives`, among the user's own keys alone, and without branches to mispredict."""
    for pair in numba.prange(len(kth)):
        first = pairs[2, pair]
        left = n_pois - pairs[3, pair]
        key = pairs[0, pair] * n_pois + kth[pair]
        low = first
        while left > 1:
            half = left >> 1
            low += half * (keys[low + half] <= key)
            left -= half
        kth[pair] += low - first + (keys[low] <= key)
