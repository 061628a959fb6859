"""Adam, and Muon (Jordan et al., 2024) for the hidden convolutions."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from scnet.training.recipe import Recipe

MOMENTUM = 0.9
NS5 = ((3.4445, -4.7750, 2.0315),) * 5
NS3 = ((7.9455, -21.9427, 15.2941), (3.6605, -2.5838, 0.4742), (2.8203, -2.0013, 0.4155))
NS2 = ((7.1764, -19.0881, 13.1562), (2.8856, -2.0488, 0.4202))
_NEWTON_SCHULZ = NS3
REFRESH = 0
_ADAM_RMS = 0.2  # Muon's update is scaled to Adam's usual size, so both take one learning rate
BETA2 = 0.99


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of each of (B, rows, columns) near 1, keeping the vectors."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    x = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)).to(dtype)
    for a, b, c in _NEWTON_SCHULZ:
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = polynomial @ x
    return x


def _as_matrix(weight: Tensor) -> Tensor:
    """A view (outputs, rest) of a channels-last kernel."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1)


class Optimiser:
    """Updates a channels-last network. `state` is all that a checkpoint needs to keep.

    It calls PyTorch's functional Adam, because the classes import the compiler, which takes
    seconds. Kernels of one shape go through Muon together.
    """

    def __init__(self, network: nn.Module, recipe: Recipe, dtype: torch.dtype) -> None:
        self.weight_decay, self.dtype = recipe.weight_decay, dtype
        self.beta2 = 0.999 if recipe.optimiser == "adam" else BETA2
        self.muon: dict[str, list[Tensor]] = defaultdict(list)
        self.adam: dict[str, Tensor] = {}
        for name, weight in network.named_parameters():
            hidden = weight.ndim == 4 and weight.shape[1] > 2 and not _is_output(name)
            if recipe.optimiser == "muon" and hidden:
                self.muon[f"{len(weight)}x{weight[0].numel()}"].append(weight)
            else:
                self.adam[name] = weight
        self.state = {
            shape: weights[0].new_zeros(len(weights), *_as_matrix(weights[0]).shape)
            for shape, weights in self.muon.items()
        }
        for name, weight in self.adam.items():
            self.state[f"{name}.mean"] = torch.zeros_like(weight)
            self.state[f"{name}.square"] = torch.zeros_like(weight)
            self.state[f"{name}.steps"] = weight.new_zeros(())

    @torch.no_grad()
    def step(self, lr: float) -> None:
        for shape, weights in self.muon.items():
            self._muon_step(weights, self.state[shape], lr)
        for decays in (True, False):  # norms and biases do not
            names = [
                name
                for name, weight in self.adam.items()
                if weight.grad is not None and (weight.ndim > 1) == decays
            ]
            if names:
                self._adam_step(names, lr, self.weight_decay * decays)

    def _muon_step(self, weights: list[Tensor], momentum: Tensor, lr: float) -> None:
        grads = torch.stack([_as_matrix(_grad(weight)) for weight in weights])
        momentum.lerp_(grads, 1 - MOMENTUM)
        grads.lerp_(momentum, MOMENTUM)
        if REFRESH:
            x = grads if grads.shape[1] <= grads.shape[2] else grads.mT
            c = self.__dict__.setdefault("c", {}).setdefault(id(momentum), [0, None, None])
            xb = x.to(self.dtype)
            if c[0] % REFRESH == 0 or c[0] < 8:
                gram = (xb @ xb.mT).float()
                gram = gram / (torch.linalg.matrix_norm(gram, keepdim=True) + 1e-30)
                c[2] = gram if c[2] is None else c[2].lerp(gram, 0.5)
                gram, q = c[2] / 1.02, None
                for a, b, cc in NS3:
                    p = torch.baddbmm(gram, gram, gram, beta=b, alpha=cc)
                    p.diagonal(dim1=1, dim2=2).add_(a)
                    q = p if q is None else p @ q
                    gram = p @ gram @ p
                c[1] = q.to(self.dtype)
            c[0] += 1
            u = (c[1] @ xb).float()
            u *= x.shape[1] ** 0.5 / (torch.linalg.matrix_norm(u, keepdim=True) + 1e-20)
            updates = u if x is grads else u.mT
        else:
            updates = orthogonalise(grads, self.dtype)
        rate = lr * _ADAM_RMS * max(momentum.shape[1:]) ** 0.5
        for weight, update in zip(weights, grads.copy_(updates), strict=True):
            _as_matrix(weight).mul_(1 - lr * self.weight_decay).sub_(update, alpha=rate)

    def _adam_step(self, names: list[str], lr: float, weight_decay: float) -> None:
        weights = [self.adam[name] for name in names]
        means, squares, steps = (
            [self.state[f"{name}.{part}"] for name in names] for part in ("mean", "square", "steps")
        )
        adamw(
            weights, [_grad(weight) for weight in weights], means, squares, [], steps, fused=True,
            amsgrad=False, beta1=0.9, beta2=self.beta2, lr=lr, weight_decay=weight_decay, eps=1e-8,
            maximize=False,
        )  # fmt: skip


def _is_output(name: str) -> bool:
    return ".predictor." in name or ".guide." in name


def _grad(weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if weight.grad is None else weight.grad
