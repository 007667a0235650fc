"""Training samples for pairwise losses, drawn an epoch at a time on the device."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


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
        self._keys = torch.tensor(user * n_pois + gaps_below, device=device)
        pairs = np.stack([user, visited.indices, first, n_pois - degree[user]])
        self._pairs = torch.tensor(pairs[:, pairs[3] > 0], device=device)
        self._n_pois = n_pois

    def __len__(self) -> int:
        return self._pairs.shape[1]

    def draw(self) -> Tensor:
        """(3, pairs) user, positive and negative, shuffled."""
        user, positive, first, unvisited = self._pairs
        kth = torch.randint_like(user, 2**62) % unvisited
        negative = kth + torch.searchsorted(self._keys, user * self._n_pois + kth, right=True) - first
        order = torch.randperm(len(self), device=user.device)
        return torch.stack([user, positive, negative]).index_select(1, order)
