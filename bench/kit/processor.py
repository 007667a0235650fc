"""The precision that `mixed_precision` gives on this machine. Asking about the CPU does not import torch."""

import os
from functools import cache

lazy import torch
lazy from llvmlite import binding

FULL_PRECISION = "float32"
PRECISION_VARIABLE = "POIMARK_PRECISION"


def reduced_precision(device: str) -> str:
    """`bfloat16` on a CPU and `tf32` on a GPU, where the hardware is faster at them, and otherwise `float32`."""
    if os.environ.get(PRECISION_VARIABLE, "").lower() == FULL_PRECISION:
        return FULL_PRECISION
    return _of_hardware(device)


@cache
def _of_hardware(device: str) -> str:
    if device == "cpu":
        return "bfloat16" if binding.get_host_cpu_features().get("avx512bf16") else FULL_PRECISION

    return "tf32" if torch.cuda.get_device_capability(device) >= (8, 0) else FULL_PRECISION
