"""Imported once by the server that jobs are forked from, so that no job pays for these imports.

Nothing here may start a thread pool or CUDA, since neither survives a fork.
"""

import os

# Threads that spin for long between steps take turns badly when something else wants a core.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

import numpy as np
import torch

import bench.evaluate.harness
import bench.run.denormals
import bench.run.job  # noqa: F401
from bench.evaluate.scoring import rank_rows, top_of_rows

# The first optimiser imports a large part of torch, and the first compiled call a large part of numba.
torch.optim.SGD([torch.zeros(1, requires_grad=True)])
for _dtype in (np.float32, np.float64):
    _none = np.zeros(0, np.int64)
    rank_rows(np.zeros((0, 0), _dtype), _none, _none, _none, _none, np.zeros(0, np.int32))
    top_of_rows(np.zeros((0, 0), _dtype), _none, _none, 1)
