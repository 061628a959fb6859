"""The cells near each object, which both kinds of targets choose from.

N images, A cells per image, C classes, K objects in the batch, W candidate cells per object.
Shapes depend only on K, and masks replace boolean indexing, so nothing synchronises with a GPU.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from scnet.model.spec import STRIDES


class BatchObjects(NamedTuple):
    boxes: Tensor  # (K, 4) xyxy
    labels: Tensor  # (K,)
    images: Tensor  # (K,) index in the batch

    @classmethod
    def from_rows(cls, rows: Tensor) -> BatchObjects:
        return cls(rows[:, :4], rows[:, 4].long(), rows[:, 5].long())

    @property
    def centres(self) -> Tensor:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def sizes(self) -> Tensor:
        return self.boxes[:, 2:] - self.boxes[:, :2]


class Targets(NamedTuple):
    scores: Tensor  # (N, A, C) what each class score should be
    cells: Tensor  # (K, W) the cells that may train each object's box, as indices into A
    weights: Tensor  # (K, W) each cell's box loss weight; a cell trains one box at most


class Window(NamedTuple):
    cells: Tensor  # (K, W) indices into A
    valid: Tensor  # (K, W) false beyond the map's edge
    middle: Tensor  # (W,) true for the cell that holds the centre


@cache  # never freed, since a CUDA graph may read it
def _layout(side: int, reach: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each level's stride, cells per row and first index (3, 3), and a window's offsets (W, 2)."""
    counts = [(side // stride) ** 2 for stride in STRIDES]
    levels = [(stride, side // stride, sum(counts[:i])) for i, stride in enumerate(STRIDES)]
    steps = torch.arange(-reach, reach + 1, device=device)
    return torch.tensor(levels, device=device), torch.cartesian_prod(steps, steps)


def window(centres: Tensor, levels: Tensor, side: int, reach: int) -> Window:
    """The cells within `reach` rows and columns of each centre (K, 2), on its `levels` (K, L)."""
    table, steps = _layout(side, reach, centres.device)
    stride, across, first = table[levels][:, :, None].unbind(-1)  # (K, L, 1)
    last = across[..., None] - 1
    at = (centres[:, None, None] / stride[..., None]).long().minimum(last) + steps  # (K, L, W, 2)
    inside = at.clamp(min=0).minimum(last)
    cells = first + inside[..., 1] * across + inside[..., 0]
    middle = (steps == 0).all(-1).repeat(levels.shape[1])
    return Window(cells.flatten(1), (at == inside).all(-1).flatten(1), middle)


def winners(objects: BatchObjects, cells: Tensor, merit: Tensor, shape: torch.Size) -> Tensor:
    """(K, W) true where the object has the highest positive `merit` of those claiming the cell."""
    slots = (objects.images[:, None] * shape[1] + cells).flatten()
    flat = merit.flatten()
    best = flat.new_zeros(shape[0] * shape[1]).scatter_reduce_(0, slots, flat, "amax")
    claims = torch.arange(1, len(flat) + 1, device=flat.device) * (
        (flat == best[slots]) & (flat > 0)
    )
    last = claims.new_zeros(len(best)).scatter_reduce_(0, slots, claims, "amax")  # breaks ties
    return ((claims == last[slots]) & (claims > 0)).view_as(merit)


def score_map(objects: BatchObjects, cells: Tensor, values: Tensor, shape: torch.Size) -> Tensor:
    """(N, A, C) with `values` (K, W) at each object's cells and class. Overlaps take the larger."""
    slots = (objects.images[:, None] * shape[1] + cells) * shape[2] + objects.labels[:, None]
    scores = values.new_zeros(shape.numel())
    return scores.scatter_reduce_(0, slots.flatten(), values.flatten(), "amax").view(shape)


def touched_cells(regions: BatchObjects, grid: Tensor) -> Tensor:
    """(K, A) true where a cell of `grid` (A, 3) touches a region."""
    x, y, stride = grid.T.contiguous()
    left, top, right, bottom = regions.boxes.T[..., None]
    x, y = x * stride, y * stride
    return (x < right) & (x + stride > left) & (y < bottom) & (y + stride > top)
