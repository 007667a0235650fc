"""The random walk that may refresh GraphTrans's samples."""

import torch
from torch import Tensor


def walk_samples(vectors: Tensor, neighbours: Tensor, steps: int) -> Tensor:
    """Each POI, then the nearest by dot product among its neighbours and the POIs that a walk reaches.

    A step goes to a neighbour, with the softmax of the dot products as its probabilities.
    """
    chances = (vectors[neighbours] * vectors[:, None]).sum(dim=2).softmax(dim=1)
    candidates = neighbours
    here = neighbours[:, 0]
    for _ in range(steps):
        here = neighbours[here, torch.multinomial(chances[here], 1)[:, 0]]
        candidates = torch.cat([candidates, here[:, None]], dim=1)
    closeness = (vectors[candidates] * vectors[:, None]).sum(dim=2)
    closeness[(candidates[:, :, None] == candidates[:, None]).tril(-1).any(dim=2)] = -torch.inf
    closeness[:, 0] = torch.inf
    return candidates.gather(1, closeness.topk(neighbours.shape[1]).indices)
