"""Each POI's most similar POIs (Eq. 4–5), and the random walk that may refresh them."""

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK_ROWS = 256
_GROUP = 64


def most_similar(vectors: Tensor, count: int, tie_order: Tensor) -> tuple[Tensor, Tensor]:
    """(POIs, count) neighbours by cosine, each POI itself first, and their cosines clamped at zero.

    POIs with the same attributes tie exactly, so candidates are laid out in `tie_order`.
    """
    unit, total = F.normalize(vectors, dim=1), len(vectors)
    groups = -(-total // _GROUP)
    candidates = F.pad(unit[tie_order], (0, 0, 0, groups * _GROUP - total))
    position = tie_order.argsort()
    found, cosines = [], []
    for rows in torch.arange(total, device=vectors.device).split(_BLOCK_ROWS):
        similarity = unit[rows] @ candidates.T
        similarity[:, total:] = -torch.inf
        similarity.scatter_(1, position[rows, None], torch.inf)
        # The best entries lie in the groups with the best maxima, and finding those is far cheaper than a top-k.
        grouped = similarity.view(len(rows), groups, _GROUP)
        best_groups = grouped.amax(dim=2).topk(min(count, groups)).indices
        top = grouped.gather(1, best_groups[..., None].expand(-1, -1, _GROUP)).flatten(1).topk(count)
        found.append(tie_order[best_groups.gather(1, top.indices // _GROUP) * _GROUP + top.indices % _GROUP])
        cosines.append(top.values.clamp(0, 1))
    return torch.cat(found), torch.cat(cosines)


def walk_samples(vectors: Tensor, neighbours: Tensor, steps: int) -> Tensor:
    """Each POI, then the nearest by dot product among its neighbours and the POIs that a walk reaches.

    A step goes to a neighbour, with the softmax of the dot products as its probabilities.
    """
    chances = (vectors[neighbours] * vectors[:, None]).sum(dim=2).softmax(dim=1)
    candidates, here = neighbours, neighbours[:, 0]
    for _ in range(steps):
        here = neighbours[here, torch.multinomial(chances[here], 1)[:, 0]]
        candidates = torch.cat([candidates, here[:, None]], dim=1)
    closeness = (vectors[candidates] * vectors[:, None]).sum(dim=2)
    closeness[(candidates[:, :, None] == candidates[:, None]).tril(-1).any(dim=2)] = -torch.inf
    closeness[:, 0] = torch.inf
    return candidates.gather(1, closeness.topk(neighbours.shape[1]).indices)
