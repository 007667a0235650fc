"""Cross-entropy over the whole catalogue, which is most of the cost of most next-POI models."""

import math
from typing import Any

import torch
from torch import Tensor

from bench.kit.precision import product_dtype

_LOGITS_PER_CHUNK = 5_000_000
_LEAST_SAMPLES = 256


def softmax_loss(
    states: Tensor,
    table: Tensor,
    targets: Tensor,
    bias: Tensor | None = None,
    label_smoothing: float = 0,
    shifts: Tensor | None = None,
) -> Tensor:
    """The mean cross-entropy of `states @ table.T + bias + shifts`. `bias` is (POIs,), and `shifts` (samples, POIs)."""
    return _SoftmaxLoss.apply(states, table, bias, shifts, targets, label_smoothing)


class _SoftmaxLoss(torch.autograd.Function):
    """Takes the gradients in the forward pass, a chunk at a time, so that the logits are never kept.

    Logits are (POIs, samples), the faster way round for the products. Dividing by the softmax's sum, and label
    smoothing, are applied to the narrow matrices instead.
    """

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        table: Tensor,
        bias: Tensor | None,
        shifts: Tensor | None,
        targets: Tensor,
        smoothing: float,
    ) -> Tensor:
        dtype = product_dtype(states.dtype)
        count = len(states)
        floor = smoothing / len(table)
        weights = table.to(dtype)
        all_states = states.sum(dim=0)
        all_rows = table.sum(dim=0)
        all_logits = all_states @ all_rows + (0 if bias is None else count * bias.sum())
        loss = -floor * (all_logits if shifts is None else all_logits + shifts.sum())
        by_state = []
        by_shift = []
        by_table = (-floor * all_states).repeat(len(table), 1)
        by_bias = table.new_full(table.shape[:1], -floor * count)
        chunks = math.ceil(count / max(_LOGITS_PER_CHUNK // len(table), _LEAST_SAMPLES))
        for part in range(chunks):
            samples = slice(count * part // chunks, count * (part + 1) // chunks)
            chunk = states[samples]
            wanted = targets[samples]
            # `gather` and `scatter_` would copy a bfloat16 matrix to float32 and back.
            at_targets = wanted, torch.arange(len(wanted), device=wanted.device)
            errors = weights @ chunk.to(dtype).T
            if bias is not None:
                errors += bias.to(dtype)[:, None]
            if shifts is not None:
                errors += shifts[samples].T
            top = errors.amax(dim=0)
            right = errors[at_targets].to(loss.dtype)
            sums = errors.sub_(top).exp_().sum(dim=0).to(loss.dtype)
            loss += (sums.log() + top - (1 - smoothing) * right).sum()
            errors[at_targets] = (errors[at_targets] - (1 - smoothing) * sums).to(dtype)
            by_state.append(errors.T @ weights / sums[:, None])
            shares = (chunk / sums[:, None]).to(dtype)
            inverse = sums.reciprocal().to(dtype)
            by_table = by_table.addmm_(errors, shares) if dtype == table.dtype else by_table.add_(errors @ shares)
            if bias is not None:
                by_bias += (errors @ inverse[:, None])[:, 0]
            if shifts is not None:
                by_shift.append(errors.mul_(inverse).sub_(floor))
        joined = None
        if by_shift:
            joined = (torch.cat(by_shift, dim=1) if chunks > 1 else by_shift[0]).T
        ctx.count = count
        ctx.gradients = torch.cat(by_state) - floor * all_rows, by_table, None if bias is None else by_bias, joined
        return loss / count

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        scale = upstream[0] / ctx.count
        gradients = [None if gradient is None else gradient * scale for gradient in ctx.gradients]
        return *gradients, None, None
