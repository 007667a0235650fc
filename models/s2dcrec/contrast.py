"""The contrastive loss between two views of the same nodes (Eq. 16–18, 20–24)."""

import torch
from torch import Tensor, nn

from bench.kit.layers import unit_rows

from .settings import S2dcrecSettings


class Contrast(nn.Module):
    """Projects both views with one head, and asks each node to pick itself out in the other view."""

    def __init__(self, settings: S2dcrecSettings, both_ways: bool) -> None:
        super().__init__()
        inner = settings.projection_width
        self.head = nn.Sequential(nn.Linear(settings.width, inner), nn.ELU(), nn.Linear(inner, inner))
        self.temperature = settings.temperature
        self.both_ways = both_ways

    def forward(self, anchors: Tensor, others: Tensor) -> Tensor:
        anchors, others = unit_rows(self.head(torch.stack([anchors, others]))) / self.temperature**0.5
        across = anchors @ others.T
        loss = _mean_loss(anchors, across)
        return (loss + _mean_loss(others, across.T)) / 2 if self.both_ways else loss


def _mean_loss(anchors: Tensor, across: Tensor) -> Tensor:
    """The negatives are all other nodes, in both views."""
    within = (anchors @ anchors.T).fill_diagonal_(-torch.inf)
    return -torch.cat([across, within], dim=1).log_softmax(dim=1).diagonal().mean()
