"""The control detector's residual blocks (section 4.2)."""

from torch import Tensor, nn

from scnet.model.conv import ConvBlock, Style


class Residual(nn.Sequential):
    """A 1×1 conv block down to `hidden` channels, 3×3 ones back to `channels`, and a skip."""

    def __init__(self, channels: int, hidden: int, convolutions: int, style: Style) -> None:
        super().__init__(
            ConvBlock(channels, hidden, style),
            *(ConvBlock(hidden, hidden, style, kernel=3) for _ in range(convolutions - 2)),
            ConvBlock(hidden, channels, style, kernel=3),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def residual_twin(block: nn.Module, channels: int, style: Style) -> nn.Module:
    """Residual blocks with as many convolutions as `block`, and nearly as many parameters."""
    convolutions = sum(isinstance(module, nn.Conv2d) for module in block.modules())
    if not convolutions:
        return block
    budget = sum(parameter.numel() for parameter in block.parameters())
    pairs, odd = divmod(convolutions, 2)

    def parameters(hidden: int) -> int:
        pair = 10 * channels * hidden + 2 * (hidden + channels)
        return pairs * pair + odd * (9 * hidden**2 + 2 * hidden)

    hidden = min(range(1, 64 * channels), key=lambda hidden: abs(parameters(hidden) - budget))
    lengths = [2] * (pairs - 1) + [2 + odd]
    return nn.Sequential(*(Residual(channels, hidden, length, style) for length in lengths))
