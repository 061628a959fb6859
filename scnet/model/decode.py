"""Equation 3: from the head's maps to boxes. Training, export and inference all use this.

N images, A cells over all levels (finest level first, row by row), C classes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from scnet.model.spec import STRIDES

MAX_LOG_SIZE = 8.0  # keeps exp() finite


def flatten(maps: Sequence[Tensor]) -> Tensor:
    """(N, channels, H, W) for each level to one (N, A, channels)."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)


def cells(maps: Sequence[Tensor]) -> Tensor:
    """(A, 3): each cell's column, row and stride."""
    levels = []
    for level, stride in zip(maps, STRIDES, strict=True):
        rows, columns = (
            torch.arange(side, device=level.device, dtype=torch.float32) for side in level.shape[2:]
        )
        y, x = torch.meshgrid(rows, columns, indexing="ij")
        levels.append(torch.stack([x, y, torch.full_like(x, stride)], -1).flatten(0, 1))
    return torch.cat(levels)


def decode_boxes(offsets: Tensor, grid: Tensor, centre: str) -> Tensor:
    """(..., 4) of tx, ty, tw, th at the cells `grid` (..., 3) to xyxy boxes in input pixels.

    A "cell" centre stays inside its cell, as in the paper. A "free" one may leave it, so that
    the cells around an object's centre can all predict that object.
    """
    shift, log_size = offsets[..., :2], offsets[..., 2:]
    middle = grid[..., :2] + (shift.sigmoid() if centre == "cell" else shift + 0.5)
    half = log_size.clamp(max=MAX_LOG_SIZE).exp() / 2
    return torch.cat([middle - half, middle + half], -1) * grid[..., 2:]
