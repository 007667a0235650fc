"""The names that RecBole 1.2.1 uses and today's libraries lack."""

import importlib.util
import sys
import types

import numpy as np
from scipy import sparse
lazy from torch_geometric.utils import scatter, softmax


def supply_what_recbole_expects() -> None:
    """It changes the libraries for the rest of this process, which is the job's own."""
    vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
    sparse.dok_matrix._update = sparse.dok_matrix.update
    if "torch_scatter" not in sys.modules and not importlib.util.find_spec("torch_scatter"):
        sys.modules["torch_scatter"] = _torch_scatter()


def _torch_scatter() -> types.ModuleType:
    """MCCLK and KGIN import a compiled add-on for functions that torch-geometric also has."""
    module = types.ModuleType("torch_scatter")
    vars(module).update(
        scatter_mean=lambda src, index, dim=0, dim_size=None: scatter(src, index, dim, dim_size, "mean"),
        scatter_softmax=lambda src, index, dim=0: softmax(src, index, dim=dim),
    )
    return module
