"""Muon (Jordan et al., 2024): momentum whose singular values are all brought near 1.

Muon multiplies the momentum M by (M Mᵀ)^(-1/2), which takes several matrix products each step and
a third of a small network's step on a CPU. That factor changes slowly, so it is recomputed every
few steps here, and a step costs one product.
"""

import torch
from torch import Tensor

MOMENTUM = 0.9
REFRESH = 6  # steps between recomputations of the factor
_ADAM_RMS = 0.2  # the update is scaled to Adam's usual size, so both take one learning rate
_TINY = 1e-30
# Each odd quintic is the minimax fit of 1 on the range that the one before it leaves.
# Together they take singular values from 0.008..1 to 0.63..1.37.
_QUINTICS = ((7.9455, -21.9427, 15.2941), (3.6605, -2.5838, 0.4742), (2.8203, -2.0013, 0.4155))


def inverse_root(gram: Tensor) -> Tensor:
    """About gram^(-1/2), by Newton-Schulz, for (B, m, m) with eigenvalues from 0 to 1."""
    factor = None
    for a, b, c in _QUINTICS:
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        factor = polynomial if factor is None else polynomial @ factor
        gram = polynomial @ gram @ polynomial
    assert factor is not None
    return factor


def refreshes(step: int) -> bool:
    return step % REFRESH == 0 or step < REFRESH


def _unit(matrices: Tensor) -> Tensor:
    return matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + _TINY)


def _matrix(kernel: Tensor) -> Tensor:
    """A view (outputs, rest) of a channels-last kernel."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


class Muon:
    """Updates channels-last kernels of one shape together."""

    def __init__(self, kernels: list[Tensor], dtype: torch.dtype) -> None:
        self.kernels = kernels
        shape = _matrix(kernels[0]).shape
        square = (len(kernels), min(shape), min(shape))
        self.state = {
            "momentum": kernels[0].new_zeros(len(kernels), *shape),
            "gram": kernels[0].new_zeros(square),
            "factor": kernels[0].new_zeros(square, dtype=dtype),
        }

    def step(self, step: int, lr: float | Tensor, weight_decay: float) -> None:
        momentum, gram, factor = self.state.values()
        # A timm network can have unused layers, which get no gradient.
        grads = torch.stack([_matrix(k * 0 if k.grad is None else k.grad) for k in self.kernels])
        momentum.lerp_(grads, 1 - MOMENTUM)
        ahead = grads.lerp_(momentum, MOMENTUM)  # Nesterov
        wide = ahead if ahead.shape[1] <= ahead.shape[2] else ahead.mT
        if refreshes(step):
            scaled = wide / (wide.abs().amax((1, 2), keepdim=True) + _TINY)  # squares can underflow
            gram.lerp_(_unit(scaled @ scaled.mT), 0.5 if step else 1.0)
            factor.copy_(inverse_root(gram))
        wide.copy_(factor @ wide.to(factor.dtype))
        rate = lr * _ADAM_RMS * ahead[0].numel() ** 0.5
        updates = ahead.mul_(rate / (torch.linalg.matrix_norm(ahead, keepdim=True) + 1e-12))
        kept = 1 - lr * weight_decay
        for kernel, update in zip(self.kernels, updates, strict=True):
            _matrix(kernel).mul_(kept).sub_(update)
