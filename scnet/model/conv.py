"""The conv block T of section 3.1, and sequences of it."""

from dataclasses import dataclass

from torch import Tensor, nn

from scnet.model.cmbn import CmBN
from scnet.model.mish import Mish
from scnet.model.spec import Activation, Norm

Channels = int | tuple[int, ...]  # a tuple gives the parts of a concatenation or of a split


@dataclass(frozen=True)
class Style:
    """The activation and the norm that all conv blocks of a network use."""

    activation: Activation = "mish"
    norm: Norm = "cmbn"

    def make_activation(self) -> nn.Module:
        return Mish() if self.activation == "mish" else nn.ReLU(inplace=True)

    def make_norm(self, channels: int) -> nn.Module:
        return CmBN(channels) if self.norm == "cmbn" else nn.BatchNorm2d(channels)


def parts(channels: Channels) -> tuple[int, ...]:
    return (channels,) if isinstance(channels, int) else channels


class ConvBlock(nn.Module):
    """Convolution, normalisation, activation.

    It records how its channels are concatenated or split, so that `inherit` can match each part.
    """

    def __init__(
        self,
        inputs: Channels,
        outputs: Channels,
        style: Style,
        *,
        kernel: int = 1,
        stride: int = 1,
        activate: bool = True,
    ) -> None:
        super().__init__()
        self.inputs, self.outputs = parts(inputs), parts(outputs)
        padding = (kernel - stride + 1) // 2
        self.conv = nn.Conv2d(
            sum(self.inputs), sum(self.outputs), kernel, stride, padding, bias=False
        )
        self.norm = style.make_norm(sum(self.outputs))
        self.activation = style.make_activation() if activate else nn.Identity()
        nn.init.kaiming_normal_(self.conv.weight, nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))


class ConvRun(nn.Sequential):
    """T applied `depth` times at one width. Kernels alternate, and end on 3×3. Depth 0 is identity.

    Blocks are numbered from the end, so that `inherit` can match sequences of different depths.
    """

    def __init__(self, channels: Channels, depth: int, style: Style) -> None:
        super().__init__()
        self.outputs = parts(channels)
        for remaining in reversed(range(depth)):
            block = ConvBlock(
                self.outputs, sum(self.outputs), style, kernel=1 if remaining % 2 else 3
            )
            self.add_module(f"t{remaining}", block)
            self.outputs = block.outputs
