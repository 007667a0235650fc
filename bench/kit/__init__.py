"""All that a model may import.

The interface is exported here. The submodules add the training loop, graphs, geography and text vectors. A model
imports those itself, since most of them need torch.

Stable: the names in `__all__`, and the public names of `attention`, `bpr`, `dropout`, `exhibits`, `geo`, `graphs`,
`knowledge`, `layers`, `next_poi`, `pairwise`, `queries`, `ragged`, `sequences`, `sessions` (also called `runs`),
`softmax`, `sparse_scores`, `text`, `training` and `windows`; and `memo.once_per_log` and `jit.compiled`. A release
keeps these working.

Internal: everything else, which serves our own models and may change in any release. That includes `bpr_adam`,
`precision`, `processor`, `profiles`, `propagation`, `pyg`, `sampled_attention`, `sampled_softmax`, `sampling` and
`simd`, the Numba kernels in any module, and every name that begins with an underscore.
"""

from bench.data.vocabulary import Vocabulary
from bench.errors import ModelError
from bench.kit.checkins import Catalogue, Checkins
from bench.kit.context import Context
from bench.kit.model import Model, Scores, Settings, Trial
from bench.kit.queries import Queries

__all__ = [
    "Catalogue",
    "Checkins",
    "Context",
    "Model",
    "ModelError",
    "Queries",
    "Scores",
    "Settings",
    "Trial",
    "Vocabulary",
]
