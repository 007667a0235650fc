"""The paper's statistics of regions and clusters, and its case study."""

import numpy as np
import torch
from torch import Tensor, nn

from bench.kit.exhibits import CaseStudy, Facts, Layer
from bench.kit.graphs import Lists

from .hierarchy import Hierarchy
from .network import Attention, Network


def hierarchy_facts(hierarchy: Hierarchy) -> Facts:
    regions = hierarchy.regions
    clusters = hierarchy.clusters
    members = regions.members(regions.whole).lengths
    links = hierarchy.neighbourhoods.of(regions.whole).lengths - 1
    levels = {"regions": (members, links)}
    if clusters is not None:
        children = np.bincount(clusters.assign(regions, regions.whole), minlength=len(clusters))
        levels["clusters"] = (children, (clusters.neighbours >= 0).sum(axis=1))
    rows = {
        name: {
            "count": len(sizes),
            "mean members": sizes.mean(),
            "most members": sizes.max(),
            "mean links": links.mean(),
        }
        for name, (sizes, links) in levels.items()
    }
    return Facts("Regions of check-ins and clusters of regions, in training", rows)


def case_study(network: Network, hierarchy: Hierarchy, features: np.ndarray, last: np.ndarray) -> CaseStudy:
    """What one query attends to at each level. `last` holds the row of its last check-in."""
    subgraph = hierarchy.subgraph(last)
    regions = hierarchy.regions
    seen = {}

    def remember(module: nn.Module, inputs: tuple[Tensor, Lists, Tensor]) -> None:
        seen[module] = inputs

    hooks = [module.register_forward_pre_hook(remember) for module in (*network.upward, *network.within)]
    network(subgraph, features[subgraph.rows])
    for hook in hooks:
        hook.remove()

    def attended(module: nn.Module, node: int) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(module, Attention)
        asking, lists, table = seen[module]
        rows = lists.rows[lists.offsets[node] : lists.offsets[node + 1]]
        with torch.no_grad():
            return rows.cpu().numpy(), module.weights(asking[node], table[rows]).cpu().numpy()

    members = subgraph.levels[0].children
    centroids = regions.centroid[subgraph.rows[members.values[members.offsets[1:] - 1]]]
    linked, weights = attended(network.within[0], 0)
    layers = [Layer("linked regions, by attention", centroids[linked], weights)]
    if len(subgraph.levels) > 1:
        children, weights = attended(network.upward[1], 0)
        layers.append(Layer("regions of its cluster, by attention", centroids[children], weights))
    rows, weights = attended(network.upward[0], linked[0])
    layers.append(Layer("check-ins of its region, by attention", regions.position[subgraph.rows[rows]], weights))
    return CaseStudy("What one query attends to", layers)
