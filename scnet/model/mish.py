"""Mish, x · tanh(softplus(x)), in a form with one exponential."""

from typing import Any

import torch
from torch import Tensor, nn


def _gate(sigmoid: Tensor) -> Tensor:
    """tanh(softplus(x)) = q / (2 - q), where q = s · (2 - s) and s = sigmoid(x)."""
    q = (2 - sigmoid).mul_(sigmoid)
    return q.div_(2 - q)


class _Mish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        gate = _gate(x.sigmoid())
        ctx.save_for_backward(x, gate)
        return x * gate

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        x, gate = ctx.saved_tensors
        slope = torch.ops.aten.tanh_backward(x.sigmoid().mul_(x), gate)  # x · s · (1 - gate²)
        return slope.add_(gate).mul_(grad)


class Mish(nn.Module):
    """Avoids PyTorch's CPU kernel, whose three transcendental functions slow training threefold.

    On CUDA and in export it uses PyTorch's Mish: that kernel is fused, and exporters support it.
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda or torch.jit.is_tracing() or torch.compiler.is_compiling():
            return nn.functional.mish(x)
        return _Mish.apply(x)
