"""Adam for everything, or Muon for the hidden convolutions and Adam for the rest."""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from scnet.training.muon import Muon
from scnet.training.recipe import Recipe

_BETA2 = {"adam": 0.999, "muon": 0.99}
_TIMM = "backbone.body."  # pretrained weights, which the full rate would wipe out
_OUTPUT = "heads."  # with "predictor": the layers that give the boxes and the scores


class Adam:
    """PyTorch's functional AdamW. The optimiser classes import the compiler, which is slow."""

    def __init__(self, weights: dict[str, Tensor], beta2: float) -> None:
        self.weights, self.beta2 = weights, beta2
        self.state: dict[str, Tensor] = {}
        for name, weight in weights.items():
            self.state[f"{name}.mean"] = torch.zeros_like(weight)
            self.state[f"{name}.square"] = torch.zeros_like(weight)
            self.state[f"{name}.steps"] = weight.new_zeros(())

    def step(self, step: int, lr: float | Tensor, weight_decay: float) -> None:
        grads = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
        means, squares, steps = (
            [self.state[f"{name}.{part}"] for name in grads] for part in ("mean", "square", "steps")
        )
        adamw(
            [self.weights[name] for name in grads], list(grads.values()), means, squares, [], steps,
            lr=lr, weight_decay=weight_decay, beta1=0.9, beta2=self.beta2, eps=1e-8,
            amsgrad=False, maximize=False, fused=True,
        )  # fmt: skip


class ParameterGroup(NamedTuple):
    weights: list[Tensor]
    rule: Adam | Muon
    lr_factor: float
    weight_decay: float


def _is_hidden(name: str, weight: Tensor) -> bool:
    """A kernel that mixes channels, and is not one of the head's outputs."""
    output = ".predictor." in name or ".guide." in name
    return weight.ndim == 4 and weight.shape[1] > 1 and not output


def _part_of(name: str, recipe: Recipe) -> str:
    """The prefix of a part that has a rate of its own, or else ""."""
    if name.startswith(_OUTPUT) and ".predictor." in name and recipe.head_lr != 1:
        return _OUTPUT
    return _TIMM if name.startswith(_TIMM) else ""


class Optimiser:
    """Updates a channels-last network. `state` is all that a checkpoint needs to keep."""

    def __init__(self, network: nn.Module, recipe: Recipe, dtype: torch.dtype) -> None:
        self.dtype = dtype
        alike: dict[tuple[str, str, bool], dict[str, Tensor]] = defaultdict(dict)
        for name, weight in network.named_parameters():
            if weight.requires_grad:
                hidden = recipe.optimiser == "muon" and _is_hidden(name, weight)
                shape = f"{len(weight)}x{weight[0].numel()}" if hidden else ""
                decays = weight.ndim > 1  # norms and biases do not
                alike[_part_of(name, recipe), shape, decays][name] = weight

        self.groups: list[ParameterGroup] = []
        self.state: dict[str, Tensor] = {}
        for (prefix, shape, decays), weights in sorted(alike.items(), key=lambda g: _cost(g[1])):
            rule: Adam | Muon
            if shape:
                rule = Muon([*weights.values()], dtype)
                self.state |= {f"{prefix}{shape}.{key}": value for key, value in rule.state.items()}
            else:
                rule = Adam(weights, _BETA2[recipe.optimiser])
                self.state |= rule.state
            factor = {_TIMM: recipe.timm_lr, _OUTPUT: recipe.head_lr}.get(prefix, 1)
            # Decay is scaled by the rate, and the heads' is to stay that of the other layers.
            decay = recipe.weight_decay * decays / (factor if prefix == _OUTPUT else 1)
            self.groups.append(ParameterGroup([*weights.values()], rule, factor, decay))

    def weights(self, share: int, shares: int) -> list[Tensor]:
        """The weights that `step` updates for this `share`."""
        return [weight for group in self.groups[share::shares] for weight in group.weights]

    @torch.no_grad()
    def step(self, step: int, lr: float | Tensor, share: int = 0, shares: int = 1) -> None:
        """Update the weights. With several processes, each updates its `share` of the groups."""
        for _, rule, factor, weight_decay in self.groups[share::shares]:
            rule.step(step, lr * factor, weight_decay)


def _cost(weights: dict[str, Tensor]) -> int:
    return sum(weight.numel() for weight in weights.values())
