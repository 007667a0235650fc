"""Multiplying at reduced precision while training, on hardware where that is several times faster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bench.kit.processor import FULL_PRECISION, reduced_precision


@contextmanager
def mixed_precision(wanted: bool, device: str) -> Iterator[None]:
    """Tensors stay float32. Only the inputs of matrix products are rounded: to bfloat16, or to TF32 on CUDA."""
    # oneDNN keeps a kernel for each shape that it meets, which with ragged batches grows to gigabytes.
    for cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache_size, "64")
    before = torch.get_float32_matmul_precision()
    if wanted and reduced_precision(device) != FULL_PRECISION:
        torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def product_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type in which to hold a large product of tensors of `dtype`."""
    mixed = dtype == torch.float32 and torch.get_float32_matmul_precision() == "medium"
    return torch.bfloat16 if mixed else dtype
