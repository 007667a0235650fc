"""Dropout in one pass. On a CPU, most of torch's cost is its generator, which runs on one thread."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.kit.simd import array_of, has_kernels, parallel_kernel


class Dropout(nn.Module):
    """A replacement for `nn.Dropout` that is faster on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return values
        if not has_kernels(values):
            return F.dropout(values, self.rate)
        return _Drop.apply(values, self.rate, int(torch.randint(2**32, ())))


class _Drop(torch.autograd.Function):
    """Each decision is a hash of the seed and the position, so the mask is made again instead of being kept."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, rate: float, seed: int) -> Tensor:
        ctx.arguments = (rate, seed)
        given = array_of(values).ravel()
        kept = values.new_empty(values.shape)
        _drop(given, np.uint32(rate * 2**32), given.dtype.type(1 / (1 - rate)), np.uint32(seed), kept.numpy().ravel())
        return kept

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _Drop.forward(ctx, gradients[0], *ctx.arguments), None, None


@parallel_kernel
def _drop(values: np.ndarray, bar: int, scale: float, seed: int, kept: np.ndarray) -> None:
    word = np.uint32
    for at in numba.prange(len(values)):
        # The finaliser of MurmurHash3.
        bits = word(word(word(at) * word(0x9E3779B9)) ^ seed)
        bits = word(word(bits ^ word(bits >> word(16))) * word(0x85EBCA6B))
        bits = word(word(bits ^ word(bits >> word(13))) * word(0xC2B2AE35))
        kept[at] = values[at] * (scale if bits >= bar else values.dtype.type(0))
