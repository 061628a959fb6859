"""Moves an image's feature map into a sample, in the same way as its pixels."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scnet.data.augment import Placement


def place_features(
    canvas: Tensor, features: NDArray[np.float16], placed: Placement, stride: int
) -> None:
    """Fill the cells of `canvas` (h, w, C) that `placed` covers, bilinearly, from (H, W, >= C)."""
    rows, source_rows, down = _axis(
        placed.top, placed.bottom, placed.gain_y, placed.offset_y, features.shape[0], stride
    )
    columns, source_columns, across = _axis(
        placed.left, placed.right, placed.gain_x, placed.offset_x, features.shape[1], stride
    )
    taken = torch.from_numpy(features[source_rows, source_columns, : canvas.shape[2]]).float()
    canvas[rows, columns] = across @ (down @ taken.flatten(1)).unflatten(1, taken.shape[1:])


def _axis(
    start: int, end: int, gain: float, offset: float, length: int, stride: int
) -> tuple[slice, slice, Tensor]:
    """The sample's cells, the source's cells that they need, and the weights between the two."""
    first, last = start // stride, math.ceil(end / stride)
    centres = (np.arange(first, last) + 0.5) * stride
    at = ((centres - offset) / (gain * stride) - 0.5).clip(0, length - 1)
    low, high = math.floor(at.min()), math.ceil(at.max()) + 1
    weights = np.maximum(1 - np.abs(at[:, None] - np.arange(low, high)), 0)
    return slice(first, last), slice(low, high), torch.from_numpy(weights.astype(np.float32))
