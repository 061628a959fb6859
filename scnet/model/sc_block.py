"""The split-and-combine block (section 3.1)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from scnet.model.conv import ConvBlock, ConvRun, Style
from scnet.model.spec import Block, ModelSpec, check_block, round_channels


class Branches(nn.Module):
    """Equation 1. Branch i runs `own[i]` conv blocks, joins branch i - 1, and runs `merged[i]`."""

    def __init__(self, part: int, own: Sequence[int], merged: Sequence[int], style: Style) -> None:
        super().__init__()
        self.own = nn.ModuleList(ConvRun(part, depth, style) for depth in own)
        self.merged = nn.ModuleList()
        self.outputs: tuple[int, ...] = ()
        for depth in merged:
            run = ConvRun((part, *self.outputs), depth, style)
            self.merged.append(run)
            self.outputs = run.outputs

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        f = self.merged[0](self.own[0](parts[0]))
        for i in range(1, len(parts)):
            f = self.merged[i](torch.cat([self.own[i](parts[i]), f], 1))
        return f


class Combine(nn.Module):
    """Equation 2: T(T(f) ⊕ T(x)). Without `halve`, the two inner conv blocks are left out."""

    def __init__(
        self, f: tuple[int, ...], x: tuple[int, ...], outputs: int, style: Style, *, halve: bool
    ) -> None:
        super().__init__()
        half = sum(f) // 2
        self.halve_f = ConvBlock(f, half, style) if halve else nn.Identity()
        self.halve_x = ConvBlock(x, half, style) if halve else nn.Identity()
        self.exit = ConvBlock((half, half) if halve else (*f, *x), outputs, style)

    def forward(self, f: Tensor, x: Tensor) -> Tensor:
        return self.exit(torch.cat([self.halve_f(f), self.halve_x(x)], 1))


class SCBlock(nn.Module):
    """An SC block for any network: (N, channels, H, W) in, and the same shape out.

    Args:
        channels: C, the width of the input and the output.
        block: (w, d0, ..., d[w-1]), the number of branches and then the depth of each.
        style: the activation and the norm; the paper's by default.
        halve: whether Equation 2 halves the channels of its two inputs.
        skip: whether the input is added to the output, which the paper does not do.
    """

    def __init__(
        self,
        channels: int,
        block: Sequence[int],
        style: Style | None = None,
        *,
        halve: bool = True,
        skip: bool = False,
    ) -> None:
        super().__init__()
        check_block(tuple(block))
        style = style or Style()
        count, *depths = block
        self.part = round_channels(channels / 2 / count)
        self.skip = skip
        steps = list(pairwise([0, *depths]))
        self.entry = ConvBlock(channels, (self.part,) * count, style)
        self.branches = Branches(
            self.part,
            own=[before for before, _ in steps],
            merged=[depth - before for before, depth in steps],
            style=style,
        )
        self.combine = Combine(
            self.branches.outputs, self.entry.outputs, channels, style, halve=halve
        )

    def forward(self, x: Tensor) -> Tensor:
        reduced = self.entry(x)
        y = self.combine(self.branches(reduced.split(self.part, 1)), reduced)
        return x + y if self.skip else y


def style_of(spec: ModelSpec) -> Style:
    return Style(spec.activation, spec.norm)


def block_of(spec: ModelSpec, channels: int, block: Block) -> nn.Module:
    """One SC block with the options of `spec`, or the identity for an empty `block`."""
    if not block:
        return nn.Identity()
    return SCBlock(channels, block, style_of(spec), halve=spec.halve, skip=spec.skip)
