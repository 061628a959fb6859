"""Cross mini-Batch Normalization (section 3.4, after YOLOv4)."""

from typing import Any

import torch
from torch import Tensor, nn


class _Normalise(torch.autograd.Function):
    """Normalises with given statistics. `share` is the fraction of their samples that are `x`."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, var: Tensor,
        share: float, eps: float,
    ) -> Tensor:  # fmt: skip
        ctx.save_for_backward(x, weight, mean, (var + eps).rsqrt())
        ctx.share, ctx.eps = share, eps
        return nn.functional.batch_norm(x, mean, var, weight, bias, training=False, eps=eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, inverse_std = ctx.saved_tensors
        # The gradient is linear in `share`: it is BatchNorm's at 1, and that of a
        # constant scale at 0.
        grad_x, grad_weight, grad_bias = torch.ops.aten.native_batch_norm_backward(
            grad, x, weight, None, None, mean, inverse_std, True, ctx.eps, [True] * 3
        )
        if ctx.share < 1:
            scale = (weight * inverse_std * (1 - ctx.share)).to(grad.dtype)
            grad_x.mul_(ctx.share).addcmul_(grad, scale[:, None, None])
        return grad_x, grad_weight, grad_bias, None, None, None, None


class CmBN(nn.BatchNorm2d):
    """Normalises a mini-batch with the statistics of all mini-batches of the step so far.

    Between `begin_step` and `end_step`, earlier mini-batches count as constants, and the running
    statistics are updated once, at the end. Otherwise, or with one mini-batch, this is BatchNorm.
    """

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def __init__(self, channels: int, momentum: float = 0.1) -> None:
        super().__init__(channels, momentum=momentum)
        self._gathering = False
        self._gathered: tuple[int, Tensor, Tensor] | None = None  # count, mean, variance

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self._gathering):
            return super().forward(x)
        count, share = x.numel() // x.shape[1], 1.0
        with torch.no_grad():
            # With a momentum of 1, the kernel leaves its statistics here, in full precision.
            mean, var = torch.zeros_like(self.running_mean), torch.zeros_like(self.running_var)
            torch.batch_norm_update_stats(x, mean, var, 1.0)
            var *= (count - 1) / count
            if self._gathered:
                seen, seen_mean, seen_var = self._gathered
                share = count / (seen + count)
                var = seen_var.lerp(var, share) + share * (1 - share) * (mean - seen_mean) ** 2
                mean, count = seen_mean.lerp(mean, share), seen + count
        self._gathered = count, mean, var
        return _Normalise.apply(x, self.weight, self.bias, mean, var, share, self.eps)

    def begin_step(self) -> None:
        self._gathering = True

    def end_step(self) -> None:
        if self._gathered:
            count, mean, var = self._gathered
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(var * count / (count - 1), self.momentum)
        self._gathering, self._gathered = False, None
