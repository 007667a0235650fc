"""Cross-entropy over the whole catalogue, which is most of the cost of most next-POI models."""

from typing import Any

import torch
from torch import Tensor

from bench.kit.precision import product_dtype

_LOGITS_PER_CHUNK = 1 << 22


def softmax_loss(
    states: Tensor, table: Tensor, targets: Tensor, bias: Tensor | None = None, label_smoothing: float = 0
) -> Tensor:
    """The mean cross-entropy of `states @ table.T + bias`. `bias` is (POIs,) or (samples, POIs)."""
    return _SoftmaxLoss.apply(states, table, targets, bias, label_smoothing)


class _SoftmaxLoss(torch.autograd.Function):
    """Takes the gradients in the forward pass, a chunk at a time, so that the logits are never kept."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, table: Tensor, targets: Tensor, bias: Tensor | None, smoothing: float
    ) -> Tensor:
        dtype, count = product_dtype(states.dtype), len(states)
        weights, offsets = table.to(dtype), None if bias is None else bias.to(dtype).expand(count, -1)
        by_state, by_table, by_bias, loss = [], torch.zeros_like(table), [], states.new_zeros(())
        size = max(_LOGITS_PER_CHUNK // len(table), 256)
        for start in range(0, count, size):
            chunk, wanted = states[start : start + size].to(dtype), targets[start : start + size]
            # `gather` and `scatter_` would copy a bfloat16 matrix to float32 and back.
            at_targets = torch.arange(len(wanted), device=wanted.device), wanted
            logits = chunk @ weights.T
            if offsets is not None:
                logits += offsets[start : start + size]
            errors = logits.softmax(dim=1)
            chances = errors[at_targets].to(loss.dtype)
            loss -= chances.clamp(min=torch.finfo(loss.dtype).tiny).log().sum()
            if smoothing:
                loss += smoothing * (logits[at_targets] - logits.sum(dim=1) / len(table)).sum()
                errors -= smoothing / len(table)
            errors[at_targets] = (chances - (1 - smoothing) - smoothing / len(table)).to(dtype)
            by_state.append(errors @ weights)
            by_table += errors.T @ chunk
            if bias is not None:
                by_bias.append(errors if bias.dim() == 2 else errors.new_ones(1, len(errors)) @ errors)
        joined = None
        if bias is not None:
            joined = (by_bias[0] if len(by_bias) == 1 else torch.cat(by_bias)).to(bias.dtype).sum_to_size(bias.shape)
        ctx.count, ctx.gradients = count, (torch.cat(by_state).to(states.dtype), by_table, None, joined, None)
        return loss / count

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return tuple(None if each is None else each * (upstream[0] / ctx.count) for each in ctx.gradients)
