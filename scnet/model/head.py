"""Dense prediction for one level (section 3.3), with guided anchoring."""

import math

import torch
from torch import Tensor, nn

from scnet.model.conv import ConvBlock, Style

CLASS_PRIOR = 0.01
SIZE_PRIOR = 4.0  # a box starts this many strides wide


def _predictor(channels: int, biases: list[float]) -> nn.Conv2d:
    conv = nn.Conv2d(channels, len(biases), 1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(torch.tensor(biases))
    return conv


class GuidedAnchoring(nn.Module):
    """Predicts each cell's anchor as log(size / stride), and adapts the features to that shape."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.shape = _predictor(channels, [math.log(SIZE_PRIOR)] * 2)
        self.adapt = _predictor(2, [0.0] * channels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        anchor = self.shape(x)
        return x * (2 * self.adapt(anchor.detach()).sigmoid()), anchor


class Head(nn.Module):
    """A map to (N, 4 + classes, H, W), and to the anchors (N, 2, H, W) if they are guided.

    The channels are tx, ty, tw, th and the class logits. Equation 3's w · exp(tw) is
    exp(log w + tw), so the anchor is added here and decoding needs no second input.
    """

    def __init__(self, channels: int, num_classes: int, style: Style, *, guided: bool) -> None:
        super().__init__()
        self.tower = ConvBlock(channels, channels, style, kernel=3)
        self.guide = GuidedAnchoring(channels) if guided else None
        size = 0.0 if guided else math.log(SIZE_PRIOR)
        logit = math.log(CLASS_PRIOR / (1 - CLASS_PRIOR))
        self.predictor = _predictor(channels, [0.0, 0.0, size, size, *[logit] * num_classes])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        x = self.tower(x)
        if self.guide is None:
            return self.predictor(x), None
        x, anchor = self.guide(x)
        y = self.predictor(x)
        return torch.cat([y[:, :2], y[:, 2:4] + anchor.detach(), y[:, 4:]], 1), anchor
