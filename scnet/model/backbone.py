"""The SC backbone (section 3.2): five down-samplings that alternate with SC blocks."""

from torch import Tensor, nn

from scnet.model.control import residual_twin
from scnet.model.conv import ConvBlock, Style
from scnet.model.sc_block import block_of, style_of
from scnet.model.spec import ModelSpec, round_channels


class ResidualDown(nn.Module):
    """The residual block of stride 2: 3×3 convolution, norm, skip, then the activation."""

    def __init__(self, inputs: int, outputs: int, style: Style) -> None:
        super().__init__()
        self.main = ConvBlock(inputs, outputs, style, kernel=3, stride=2, activate=False)
        self.shortcut = ConvBlock(inputs, outputs, style, activate=False)
        self.activation = style.make_activation()

    def forward(self, x: Tensor) -> Tensor:
        # Pool first: a strided 1×1 convolution would skip pixels, and can crash on a CPU.
        return self.activation(self.main(x) + self.shortcut(nn.functional.avg_pool2d(x, 2)))


class Stage(nn.Sequential):
    def __init__(self, down: nn.Module, block: nn.Module) -> None:
        super().__init__()
        self.down = down
        self.block = block


class Backbone(nn.Module):
    """Images (N, 3, H, W) to the maps P3, P4 and P5, whose channels are `widths`."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        style, widths = style_of(spec), spec.scaled(spec.widths)
        patch = spec.stem == "patch"  # one 4×4 convolution replaces the first two down-samplings
        channels = 3 if patch else round_channels(widths[0] / 2)
        self.stem = nn.Identity() if patch else ConvBlock(3, channels, style, kernel=3)
        self.stages = nn.ModuleList([nn.Identity()] if patch else [])
        for index in range(len(self.stages), len(widths)):
            width = widths[index]
            down: nn.Module
            if patch and index == 1:
                down = ConvBlock(channels, width, style, kernel=4, stride=4)
            elif spec.downsample == "residual":
                down = ResidualDown(channels, width, style)
            else:
                down = ConvBlock(channels, width, style, kernel=3, stride=2)
            block = block_of(spec, width, spec.blocks[index])
            self.stages.append(
                Stage(down, residual_twin(block, width, style) if spec.control else block)
            )
            channels = width
        self.widths = widths[2:]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps = [*maps[-2:], stage(maps[-1])]
        return maps
