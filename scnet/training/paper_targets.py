"""The paper's targets (section 3.3): a positive centre, and candidates around it."""

import math

import torch
from torch import Tensor

from scnet.model.spec import STRIDES
from scnet.training.candidates import BatchObjects, Targets, score_map, window, winners

MIN_IOU = 0.7
LEVEL_CELLS = 8  # an object goes to the first level where its √area is under this many cells

# Two boxes of equal size have an IoU of MIN_IOU when this share of each lies outside the other.
_SLACK = (1 - MIN_IOU) / (1 + MIN_IOU)


def radius(sizes: Tensor) -> Tensor:
    """(K,) how far boxes of `sizes` (K, 2) can move, in any direction, and keep an IoU of 0.7.

    A move of r at angle a leaves (w - r cos a)(h - r sin a) shared, a quadratic in r. The worst
    angle has no simple form, so this takes the least root over 33 of them, within 0.03%.
    """
    angles = torch.linspace(0, math.pi / 2, 33, device=sizes.device)
    width, height = sizes.T[..., None]
    linear, lost = width * angles.sin() + height * angles.cos(), _SLACK * width * height
    roots = 2 * lost / (linear + (linear**2 - 2 * (2 * angles).sin() * lost).sqrt())
    return roots.amin(1)


def level_of(sizes: Tensor) -> Tensor:
    """(K,) 0, 1 or 2, for strides 8, 16 and 32."""
    scale = sizes.prod(1).sqrt()
    return torch.stack([scale >= LEVEL_CELLS * stride for stride in STRIDES[:-1]]).sum(0)


def confidence(distance: Tensor, r: Tensor) -> Tensor:
    """Equation 4. It is 0 at distances of `r` or more."""
    return torch.cos(math.pi / 2 * distance / r) * (distance < r)


def paper_targets(objects: BatchObjects, grid: Tensor, side: int, shape: torch.Size) -> Targets:
    """Targets of `shape` (N, A, C) for square images of `side`, whose cells are `grid` (A, 3)."""
    reach = math.floor(_SLACK * max(LEVEL_CELLS, side / STRIDES[-1]) + 0.5)  # r ≤ _SLACK · √area
    near = window(objects.centres, level_of(objects.sizes)[:, None], side, reach)
    places = grid[near.cells]  # (K, W, 3)
    distance = ((places[..., :2] + 0.5) * places[..., 2:] - objects.centres[:, None]).norm(dim=-1)
    values = confidence(distance, radius(objects.sizes)[:, None]).where(~near.middle, 1)
    values = values * near.valid
    weights = values * winners(objects, near.cells, values, shape)
    return Targets(score_map(objects, near.cells, values, shape), near.cells, weights)
