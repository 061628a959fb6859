"""A conv block's norm and activation as one operation, for training on a GPU.

PyTorch's own kernels pass over each map 13 times, or 18 with CmBN, which takes longer than the
convolutions. These pass 8 times, and keep one map for the backward pass in place of two.
A channels-last map is a matrix here: M pixels by C channels, and C is a multiple of 8.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from scnet.model.cmbn import CmBN, Statistics, move_running
from scnet.model.mish import Mish

_IDENTITY, _RELU, _MISH = (tl.constexpr(code) for code in range(3))
_TILE = 4096  # values that a program takes at a time
_SUMMERS = 528  # programs that add to each sum
_kernel = triton.jit(do_not_specialize=["pixels", "eighths", "stride"])


@triton.jit
def _activate(z, kind: tl.constexpr):
    """The activation and its slope."""
    if kind == _MISH:
        e = tl.exp(tl.minimum(z, 20.0))
        n = e * (e + 2)
        r = 1 / (n + 2)
        return z * n * r, n * r + 4 * z * (e * r) * ((e + 1) * r)
    elif kind == _RELU:
        return tl.maximum(z, 0.0, tl.PropagateNan.ALL), tl.where(z > 0, 1.0, 0.0)
    else:
        return z, tl.full(z.shape, 1.0, tl.float32)


@triton.jit
def _tile(tile, pixels, eighths, stride, rows: tl.constexpr, columns: tl.constexpr):
    """A tile's places in a matrix whose rows lie 8 · `stride` apart, and which of them exist."""
    row = tile.to(tl.int64) * rows + tl.arange(0, rows)[:, None]
    column = tl.program_id(1) * columns + tl.arange(0, columns)[None, :]
    return row * (stride * 8) + column, (row < pixels) & (column < eighths * 8)


@triton.jit
def _channels(eighths, columns: tl.constexpr):
    at = tl.program_id(1) * columns + tl.arange(0, columns)
    return at, at < eighths * 8


@_kernel
def _sum_moments(x, shift, sums, pixels, eighths, rows: tl.constexpr, columns: tl.constexpr):
    """The sums of x - shift and of its square. A shift near the mean keeps the variance exact."""
    c, real = _channels(eighths, columns)
    origin = tl.load(shift + c, real)
    first, second = tl.zeros((rows, columns), tl.float32), tl.zeros((rows, columns), tl.float32)
    tile = tl.program_id(0)
    while tile * rows < pixels:
        at, inside = _tile(tile, pixels, eighths, eighths, rows, columns)
        value = tl.where(inside, tl.load(x + at, inside).to(tl.float32) - origin[None, :], 0.0)
        first, second, tile = first + value, second + value * value, tile + tl.num_programs(0)
    tl.atomic_add(sums + c, tl.sum(first, 0), real, "relaxed")
    tl.atomic_add(sums + eighths * 8 + c, tl.sum(second, 0), real, "relaxed")


@_kernel
def _forward(
    x, y, shift, sums, seen_mean, seen_var, stats, weight, bias, share, eps, pixels, eighths,
    kind: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr,
):  # fmt: skip
    """`x` supplies the fraction `share` of the statistics, as in `CmBN`."""
    c, real = _channels(eighths, columns)
    offset = tl.load(sums + c, real) / pixels
    var = tl.maximum(tl.load(sums + eighths * 8 + c, real) / pixels - offset * offset, 0.0)
    mean = tl.load(shift + c, real) + offset
    if share < 1:
        apart = tl.load(seen_mean + c, real) - mean
        var = share * var + (1 - share) * (tl.load(seen_var + c, real) + share * apart * apart)
        mean += (1 - share) * apart
    if tl.program_id(0) == 0:
        tl.store(stats + c, mean, real)
        tl.store(stats + eighths * 8 + c, var, real)
    gain = tl.load(weight + c, real) * tl.rsqrt(var + eps)
    at, inside = _tile(tl.program_id(0), pixels, eighths, eighths, rows, columns)
    centred = tl.load(x + at, inside).to(tl.float32) - mean[None, :]
    value, _ = _activate(centred * gain[None, :] + tl.load(bias + c, real)[None, :], kind)
    tl.store(y + at, value, inside)


@_kernel
def _backward(
    x, grad_y, grad_x, stats, sums, weight, bias, share, eps, pixels, eighths, stride,
    summing: tl.constexpr, kind: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr,
):  # fmt: skip
    """A first call sums the gradients of the bias and the weight. A second gives that of `x`."""
    c, real = _channels(eighths, columns)
    mean = tl.load(stats + c, real)[None, :]
    inverse_std = tl.rsqrt(tl.load(stats + eighths * 8 + c, real) + eps)[None, :]
    w, b = tl.load(weight + c, real)[None, :], tl.load(bias + c, real)[None, :]
    first, second = tl.zeros((rows, columns), tl.float32), tl.zeros((rows, columns), tl.float32)
    tile = tl.program_id(0)
    while tile * rows < pixels:
        at, inside = _tile(tile, pixels, eighths, eighths, rows, columns)
        given, _ = _tile(tile, pixels, eighths, stride, rows, columns)
        normal = (tl.load(x + at, inside, 0.0).to(tl.float32) - mean) * inverse_std
        slope = _activate(normal * w + b, kind)[1]
        grad = tl.load(grad_y + given, inside, 0.0).to(tl.float32) * slope
        if summing:
            first, second = first + grad, second + grad * normal
        else:
            of_bias = tl.load(sums + c, real)[None, :]
            of_weight = tl.load(sums + eighths * 8 + c, real)[None, :]
            grad -= (of_bias + normal * of_weight) * (share / pixels)
            tl.store(grad_x + at, grad * (w * inverse_std), inside)
        tile += tl.num_programs(0)
    if summing:
        tl.atomic_add(sums + c, tl.sum(first, 0), real, "relaxed")
        tl.atomic_add(sums + eighths * 8 + c, tl.sum(second, 0), real, "relaxed")


def _launch(kernel: Any, x: Tensor, *arguments: Any, summers: int = 0, **options: Any) -> None:
    """One program a tile, or with `summers` about that many in all."""
    channels, pixels = x.shape[1], x.numel() // x.shape[1]
    columns = min(triton.next_power_of_2(channels), 64)
    rows = _TILE // columns
    tiles, across = triton.cdiv(pixels, rows), triton.cdiv(channels, columns)
    grid = min(tiles, triton.cdiv(summers, across)) if summers else tiles, across
    shape = {"pixels": pixels, "eighths": channels // 8, "rows": rows, "columns": columns}
    kernel[grid](x, *arguments, **shape, **options, num_warps=8)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, shift: Tensor, seen: Statistics | None,
        share: float, eps: float, kind: int,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        y, (sums, stats) = torch.empty_like(x), weight.new_zeros(2, 2, len(weight))
        earlier = seen[1:] if seen else (stats, stats)
        _launch(_sum_moments, x, shift, sums, summers=_SUMMERS)
        _launch(_forward, x, y, shift, sums, *earlier, stats, weight, bias, share, eps, kind=kind)
        ctx.save_for_backward(x, stats, weight, bias)
        ctx.share, ctx.eps, ctx.kind = share, eps, kind
        ctx.mark_non_differentiable(stats)
        ctx.set_materialize_grads(False)
        return y, stats

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor | None, ...]:
        x, stats, weight, bias = ctx.saved_tensors
        (height, width), apart = x.shape[2:], grad.stride(3)
        # A part of a concatenation is a matrix too, with its rows further apart.
        if apart % 8 or grad.stride() != (height * width * apart, 1, width * apart, apart):
            grad, apart = torch.empty_like(x).copy_(grad), x.shape[1]
        grad_x, sums = torch.empty_like(x), torch.zeros_like(stats)
        arguments = _backward, x, grad, grad_x, stats, sums, weight, bias, ctx.share, ctx.eps
        _launch(*arguments, stride=apart // 8, kind=ctx.kind, summing=True, summers=_SUMMERS)
        _launch(*arguments, stride=apart // 8, kind=ctx.kind, summing=False)
        return grad_x, sums[1], sums[0], None, None, None, None, None


def normalise_and_activate(x: Tensor, norm: nn.BatchNorm2d, activation: nn.Module) -> Tensor:
    """`activation(norm(x))` in training."""
    kind = {nn.Identity: _IDENTITY, nn.ReLU: _RELU, Mish: _MISH}[type(activation)].value
    seen = norm.gathered if isinstance(norm, CmBN) else None
    own = x.numel() // x.shape[1]
    count = own + (seen[0] if seen else 0)
    y, (mean, var) = _Fused.apply(
        x.contiguous(memory_format=torch.channels_last), norm.weight, norm.bias,
        norm.running_mean, seen, own / count, norm.eps, kind,
    )  # fmt: skip
    if isinstance(norm, CmBN) and norm.gathering:
        norm.gathered = count, mean, var
    else:
        move_running(norm, (count, mean, var))
    return y
