"""DropBlock (section 3.4)."""

import torch
from torch import Tensor, nn


class DropBlock(nn.Module):
    """Zeroes squares of `size` cells, about `rate` of each channel, and rescales the rest.

    The training loop sets `size` and `rate` at each step. It does nothing at inference.
    """

    def __init__(self) -> None:
        super().__init__()
        self.rate = 0.0
        self.size = 1

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        n, channels, height, width = x.shape
        size = min(self.size, height, width)
        rows, columns = height - size + 1, width - size + 1  # where a whole square fits
        chance = self.rate * height * width / (size**2 * rows * columns)
        corners = torch.rand(n, rows, columns, channels, device=x.device) < chance
        dropped = nn.functional.pad(corners.permute(0, 3, 1, 2).to(x.dtype), [size - 1] * 4)
        for window in ((size, 1), (1, size)):
            dropped = nn.functional.max_pool2d(dropped, window, stride=1)
        kept = 1 - dropped
        return x * (kept / kept.mean(dtype=torch.float32).clamp(min=1e-3))
