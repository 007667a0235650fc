"""Check-ins as a torch-geometric graph."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

    from bench.kit.checkins import Checkins


def hetero_graph(checkins: "Checkins") -> "HeteroData":
    raise NotImplementedError
