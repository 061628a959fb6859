"""`Recipe`: the settings of training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from scnet.errors import UserError
from scnet.model.card import Nms, check_tiles
from scnet.model.spec import ModelSpec
from scnet.settings import changed_fields, optional, override


@dataclass(frozen=True)
class Recipe:
    """The defaults are the `fast` recipe. docs/training.md describes every field."""

    # The run. A value of None is chosen from the data.
    size: int | None = None
    object_size: float = optional(16.0)  # px; it decides `size` if that is None
    tiles: tuple[int, ...] | None = optional(None)  # sides in the images' pixels; () for none
    size_by_class: bool = optional(False)  # a rare class has an equal say in `size`
    epochs: float | None = None
    minutes: float | None = None  # if set, it replaces `epochs`
    batch: int | None = None
    least_batch: int = optional(8)  # if `batch` is None
    mini_batches: int = 1
    seed: int = 0
    # The optimiser. `warmup` is a fraction of the run.
    optimiser: Literal["muon", "adam"] = "muon"
    lr: float = 0.01
    head_lr: float = optional(1.0)  # of the heads' last layers, as a multiple of `lr`
    timm_lr: float = 0.1  # of a timm backbone, as a fraction of `lr`
    timm_frozen: bool = True  # freezes a timm backbone's first layers and depthwise kernels
    weight_decay: float = 0.05
    schedule: Literal["linear", "cosine", "step"] = "linear"
    warmup: float = 0.03
    final_lr: float = 0.01  # as a fraction of `lr`
    # Targets and regularisation.
    targets: Literal["aligned", "paper"] = "aligned"
    dropblock: float = 0.0
    teacher: str = optional("")
    distillation: float = optional(8.0)  # the weight of the teacher's loss
    # Augmentation.
    flip: bool | None = None
    scale: float = 0.4
    stretch: float = optional(0.0)
    crop: bool = True
    hue: float = 0.015
    saturation: float = 0.4
    value: float = 0.3
    rgb_shift: float = 0.03
    admix: float = 0.5
    min_visible: float = 0.3
    multi_scale: bool = False
    window: float | None = 0.625
    ramp_epochs: float = 50.0
    settle: float = 0.15
    # What the model stores for inference.
    nms: Nms = "hard"
    nms_iou: float = 0.6
    # Validation, checkpoints and speed.
    validations: int = 3
    checkpoint_seconds: float = 60.0
    precision: Literal["auto", "fp32"] = "auto"
    graphs: bool = True

    def __post_init__(self) -> None:
        if self.size is not None and (self.size % 32 or not 64 <= self.size <= 4096):
            raise UserError(f"size must be a multiple of 32 from 64 to 4096, not {self.size}.")
        check_tiles(self.tiles or ())
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and value <= 0:
                raise UserError(f"{name} must be more than 0, not {value}.")
        for name in ("seed", "weight_decay", "ramp_epochs", "checkpoint_seconds", "distillation"):
            if (value := getattr(self, name)) < 0:
                raise UserError(f"{name} must be 0 or more, not {value}.")
        for name in _FRACTIONS:
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise UserError(f"{name} must be from 0 to 1, not {value}.")

    def data_settings(self) -> dict[str, Any]:
        """The augmentation settings that were changed. A model stores them for its fine-tuning."""
        chosen = {key: value for key, value in changed_fields(self).items() if value is not None}
        if chosen.get("flip"):  # new data may have classes that mirroring changes
            del chosen["flip"]
        return {key: value for key, value in chosen.items() if key in _ABOUT_THE_DATA}


_ABOUT_THE_DATA = (
    "flip", "scale", "stretch", "crop", "hue", "saturation", "value", "rgb_shift", "admix",
    "min_visible", "window",
)  # fmt: skip
_POSITIVE = (
    "epochs",
    "minutes",
    "batch",
    "mini_batches",
    "lr",
    "head_lr",
    "validations",
    "window",
    "object_size",
)
_FRACTIONS = (
    "warmup", "final_lr", "dropblock", "scale", "hue", "saturation", "value", "rgb_shift", "admix",
    "min_visible", "window", "settle", "nms_iou", "timm_lr", "stretch",
)  # fmt: skip


@dataclass(frozen=True)
class _Both(Recipe):
    """All settings under one root, so that a misspelt key is compared with every real one."""

    model: ModelSpec = ModelSpec()  # noqa: RUF009


def configure(
    spec: ModelSpec, recipe: Recipe, settings: Mapping[str, Any], where: str = ""
) -> tuple[ModelSpec, Recipe]:
    """Apply settings. Keys such as `model.activation` go to the spec, the rest to the recipe.

    A duration given in epochs replaces an earlier one in minutes.
    """
    if settings.get("epochs") is not None:
        settings = {"minutes": None, **settings}
    both = dict(vars(override(_Both(**vars(recipe), model=spec), settings, where)))
    return both.pop("model"), Recipe(**both)
