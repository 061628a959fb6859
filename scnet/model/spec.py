"""`ModelSpec`, the settings of an architecture, and the named models."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from scnet.errors import UserError, suggest
from scnet.settings import optional

STRIDES = (8, 16, 32)
ENCODER_STRIDE, ENCODER_CHANNELS = 16, 384
DINOV2 = "vit_small_patch14_dinov2.lvd142m"

Block = tuple[int, ...]  # (w, d0, ..., d[w-1]) of section 3.1; () leaves the block out
Activation = Literal["relu", "mish"]
Norm = Literal["batch", "cmbn"]


def check_block(block: Block) -> None:
    """Refuse a block that Equation 1 cannot build."""
    if not block or block[0] < 1:
        raise UserError(f"SC block {block} must start with its number of branches, at least 1.")
    branches, *depths = block
    if len(depths) != branches:
        raise UserError(
            f"SC block {block} has {branches} branches, so it needs {branches} depths, "
            f"not {len(depths)}."
        )
    if depths[0] < 0:
        raise UserError(f"SC block {block} has a negative depth.")
    if any(later < earlier for earlier, later in pairwise(depths)):
        raise UserError(
            f"SC block {block} has falling depths. Each branch merges the one before it, "
            "so it cannot be shallower."
        )


def round_channels(channels: float, multiple: int = 8) -> int:
    return max(1, round(channels / multiple)) * multiple


@dataclass(frozen=True)
class ModelSpec:
    """The defaults are the paper's SC-59. docs/training.md describes every field."""

    blocks: tuple[Block, Block, Block, Block, Block] = (
        (2, 1, 2), (3, 1, 1, 2), (4, 2, 2, 4, 6), (4, 2, 2, 4, 6), (4, 2, 2, 4, 6),
    )  # fmt: skip
    widths: tuple[int, int, int, int, int] = (64, 128, 256, 512, 1024)
    neck_block: Block = (3, 1, 1, 2)
    neck_widths: tuple[int, int, int] = (128, 256, 512)
    width: float = 1.0
    stem: Literal["full", "patch"] = "full"
    downsample: Literal["residual", "plain"] = "residual"
    halve: bool = True
    skip: bool = False
    activation: Activation = "mish"
    norm: Norm = "cmbn"
    spp: bool = True
    fusion: bool = True
    guided_anchoring: bool = True
    centre: Literal["cell", "free"] = "cell"
    control: bool = False
    backbone: str = ""
    encoder: str = optional("")

    def __post_init__(self) -> None:
        for block in (*self.blocks, self.neck_block):
            if block:
                check_block(block)
        for name in ("widths", "neck_widths"):
            if not all(1 <= width <= 8192 for width in getattr(self, name)):
                raise UserError(f"model.{name} must be from 1 to 8192, not {getattr(self, name)}.")
        if not 0 < self.width <= 8:
            raise UserError(f"model.width must be more than 0 and at most 8, not {self.width}.")
        if self.stem == "patch" and self.blocks[0]:
            raise UserError("A patch stem has no map of stride 2, so model.blocks.0 must be [].")

    def deployed(self) -> ModelSpec:
        """The spec after norm folding. It is equal for networks that differ only in their norm."""
        return replace(self, norm="batch")

    def scaled(self, widths: tuple[int, ...]) -> list[int]:
        """Channel counts after the `width` multiplier."""
        return [round_channels(width * self.width) for width in widths]


# Designed for latency on a CPU, where high-resolution maps and narrow convolutions cost most.
_NANO = ModelSpec(
    blocks=((), (), (2, 1, 2), (2, 1, 2), (2, 1, 1)),
    widths=(16, 32, 64, 128, 256),
    neck_block=(),
    neck_widths=(48, 64, 112),
    stem="patch",
    downsample="plain",
    halve=False,
    skip=True,
    activation="relu",
    norm="batch",
    fusion=False,
    guided_anchoring=False,
    centre="free",
)

MODELS = {
    "sc-nano": _NANO,
    "sc-small": replace(
        _NANO, widths=(16, 48, 128, 192, 320), neck_widths=(64, 96, 160), neck_block=(2, 1, 2)
    ),
    "sc-medium": replace(
        _NANO,
        blocks=((), (2, 1, 2), (3, 1, 1, 2), (3, 2, 2, 4), (3, 1, 1, 2)),
        widths=(16, 64, 192, 288, 384),
        neck_widths=(128, 192, 256),
        neck_block=(2, 1, 2),
    ),
    "sc-dino": replace(_NANO, neck_widths=(64, 128, 160), neck_block=(2, 1, 2), encoder=DINOV2),
    "sc-32": ModelSpec(blocks=((2, 1, 2), (3, 1, 1, 2), (3, 2, 2, 4), (3, 1, 1, 2), (2, 1, 2))),
    "sc-47": ModelSpec(
        blocks=((2, 1, 2), (3, 1, 1, 2), (3, 2, 2, 4), (4, 2, 2, 4, 6), (3, 2, 2, 4))
    ),
    "sc-59": ModelSpec(),
}


def named(name: str) -> ModelSpec:
    if name not in MODELS:
        raise UserError(f"There is no model named {name!r}. {suggest(name, MODELS)}")
    return MODELS[name]
