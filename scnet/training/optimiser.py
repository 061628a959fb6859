"""Adam for everything, or Muon for the hidden convolutions and Adam for the rest."""

from collections import defaultdict
from itertools import product

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from scnet.training.muon import Muon
from scnet.training.recipe import Recipe

_BETA2 = {"adam": 0.999, "muon": 0.99}
_TIMM = "backbone.body."  # pretrained weights, which the full rate would wipe out


def _is_hidden(name: str, weight: Tensor) -> bool:
    """A kernel that mixes channels, and is not one of the head's outputs."""
    output = ".predictor." in name or ".guide." in name
    return weight.ndim == 4 and weight.shape[1] > 1 and not output


class Optimiser:
    """Updates a channels-last network. `state` is all that a checkpoint needs to keep.

    It calls PyTorch's functional Adam, because the classes import the compiler, which takes
    seconds.
    """

    def __init__(self, network: nn.Module, recipe: Recipe, dtype: torch.dtype) -> None:
        self.recipe, self.dtype = recipe, dtype
        self.adam: dict[str, Tensor] = {}
        self.state: dict[str, Tensor] = {}
        kernels: dict[str, list[Tensor]] = defaultdict(list)
        for name, weight in network.named_parameters():
            if not weight.requires_grad:
                continue
            if recipe.optimiser == "muon" and _is_hidden(name, weight):
                kernels[
                    f"{_TIMM * name.startswith(_TIMM)}{len(weight)}x{weight[0].numel()}"
                ].append(weight)
            else:
                self.adam[name] = weight
                self.state[f"{name}.mean"] = torch.zeros_like(weight)
                self.state[f"{name}.square"] = torch.zeros_like(weight)
                self.state[f"{name}.steps"] = weight.new_zeros(())
        self.muons = {shape: Muon(group, dtype) for shape, group in kernels.items()}
        for shape, muon in self.muons.items():
            self.state |= {f"{shape}.{name}": value for name, value in muon.state.items()}

    @torch.no_grad()
    def step(self, step: int, lr: float | Tensor) -> None:
        rates = {False: lr, True: lr * self.recipe.timm_lr}
        for name, muon in self.muons.items():
            muon.step(step, rates[name.startswith(_TIMM)], self.recipe.weight_decay)
        for timm, decays in product((False, True), repeat=2):  # norms and biases do not decay
            self._adam_step(rates[timm], timm=timm, decays=decays)

    def _adam_step(self, lr: float | Tensor, *, timm: bool, decays: bool) -> None:
        grads = {
            name: weight.grad
            for name, weight in self.adam.items()
            if (name.startswith(_TIMM), weight.ndim > 1) == (timm, decays)
            and weight.grad is not None
        }
        if not grads:
            return
        means, squares, steps = (
            [self.state[f"{name}.{part}"] for name in grads] for part in ("mean", "square", "steps")
        )
        adamw(
            [self.adam[name] for name in grads], list(grads.values()), means, squares, [], steps,
            lr=lr, weight_decay=self.recipe.weight_decay * decays, beta1=0.9,
            beta2=_BETA2[self.recipe.optimiser], eps=1e-8, amsgrad=False, maximize=False,
            fused=True,
        )  # fmt: skip
