"""SC-FPN (section 3.2): a top-down FPN, the bottom-up SC-PANet with SPP, and SC-fusion."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from scnet.model.conv import ConvBlock, Style
from scnet.model.sc_block import Branches, Combine, block_of, style_of
from scnet.model.spec import ModelSpec, round_channels


def move(x: Tensor, levels: int) -> Tensor:
    """Bring a map `levels` up the pyramid by max pooling, or down by nearest neighbour."""
    if levels > 0:
        return functional.max_pool2d(x, 2**levels)
    return functional.interpolate(x, scale_factor=2.0**-levels) if levels else x


class SPP(nn.Module):
    """Max pools of 5, 9 and 13, concatenated with the input. Two pools of 5 make one of 9."""

    def __init__(self, channels: int, style: Style) -> None:
        super().__init__()
        self.exit = ConvBlock((channels,) * 4, channels, style)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [x]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, stride=1, padding=2))
        return self.exit(torch.cat(pooled, 1))


class SCFusion(nn.Module):
    """An SC block whose three parts are the three levels, for the output at `level`.

    That level's map passes through three conv blocks, the nearest level's through two, and the
    farthest level's through one.
    """

    def __init__(self, level: int, widths: Sequence[int], style: Style) -> None:
        super().__init__()
        self.level = level
        self.order = sorted(range(len(widths)), key=lambda other: abs(other - level))
        part = round_channels(widths[level] / 4)
        self.entries = nn.ModuleList(ConvBlock(widths[other], part, style) for other in self.order)
        self.branches = Branches(part, own=(0, 0, 0), merged=(1, 1, 1), style=style)
        self.combine = Combine(
            self.branches.outputs, (widths[level],), widths[level], style, halve=True
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        parts = []
        for other, entry in zip(self.order, self.entries, strict=True):
            up = self.level - other  # the 1×1 block runs on the smaller of the two sizes
            parts.append(move(entry(move(maps[other], max(up, 0))), min(up, 0)))
        return self.combine(self.branches(parts), maps[self.level])


class SCFPN(nn.Module):
    """The maps P3 to P5 to the maps F3 to F5, whose channels are `widths`."""

    def __init__(self, inputs: Sequence[int], spec: ModelSpec) -> None:
        super().__init__()
        style = style_of(spec)
        self.widths = widths = spec.scaled(spec.neck_widths)
        self.lateral = nn.ModuleList(
            ConvBlock(given, width, style) for given, width in zip(inputs, widths, strict=True)
        )
        self.spp = SPP(widths[-1], style) if spec.spp else nn.Identity()
        self.top_down = nn.ModuleList(
            ConvBlock(coarse, fine, style) for fine, coarse in pairwise(widths)
        )
        self.bottom_up = nn.ModuleList(
            ConvBlock(fine, coarse, style, kernel=3, stride=2) for fine, coarse in pairwise(widths)
        )
        self.blocks = nn.ModuleList(block_of(spec, width, spec.neck_block) for width in widths)
        self.fusions = nn.ModuleList(
            SCFusion(level, widths, style) for level in range(len(widths)) if spec.fusion
        )

    def forward(self, maps: Sequence[Tensor], added: Sequence[Tensor] = ()) -> list[Tensor]:
        """`added` holds one map of `widths` channels per level, to add to the lateral outputs."""
        c = [lateral(p) for lateral, p in zip(self.lateral, maps, strict=True)]
        for level, more in enumerate(added):
            c[level] = c[level] + more
        c[2] = self.spp(c[2])
        for level in (1, 0):
            c[level] = c[level] + move(self.top_down[level](c[level + 1]), -1)
        n = [self.blocks[0](c[0])]
        for level in (1, 2):
            n.append(self.blocks[level](c[level] + self.bottom_up[level - 1](n[-1])))
        return [fusion(n) for fusion in self.fusions] or n
