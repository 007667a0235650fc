"""Multiplying in bfloat16 while training, on hardware where that is several times faster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from llvmlite import binding


@contextmanager
def mixed_precision(wanted: bool, device: str) -> Iterator[None]:
    """Tensors stay float32. Only the inputs of matrix products are rounded."""
    # oneDNN keeps a kernel for each shape that it meets, which with ragged batches grows to gigabytes.
    for cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache_size, "64")
    before = torch.get_float32_matmul_precision()
    if wanted and _has_bfloat16(device):
        torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def product_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type in which to hold a large product of tensors of `dtype`."""
    mixed = dtype == torch.float32 and torch.get_float32_matmul_precision() == "medium"
    return torch.bfloat16 if mixed else dtype


@cache
def _has_bfloat16(device: str) -> bool:
    if device == "cpu":
        return bool(binding.get_host_cpu_features().get("avx512bf16"))
    return torch.cuda.is_bf16_supported(including_emulation=False)
