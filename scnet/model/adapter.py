"""Projects a frozen encoder's features to the three levels of the feature pyramid."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from scnet.model.conv import ConvBlock, Style
from scnet.model.spec import ENCODER_CHANNELS


class Adapter(nn.Module):
    """Features of stride 16 to maps of strides 8, 16 and 32, whose channels are `widths`."""

    def __init__(self, widths: Sequence[int], style: Style) -> None:
        super().__init__()
        fine, middle, coarse = widths
        # A token encodes positions within its patch, so predict 2×2 cells and pixel-shuffle them.
        self.fine = ConvBlock(ENCODER_CHANNELS, 4 * fine, style, activate=False)
        self.middle = ConvBlock(ENCODER_CHANNELS, middle, style, activate=False)
        self.coarse = ConvBlock(ENCODER_CHANNELS, coarse, style, activate=False)

    def forward(self, encoded: Tensor) -> list[Tensor]:
        return [
            functional.pixel_shuffle(self.fine(encoded), 2),
            self.middle(encoded),
            self.coarse(functional.avg_pool2d(encoded, 2)),
        ]
