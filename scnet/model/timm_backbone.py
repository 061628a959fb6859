"""A timm network in place of the SC backbone."""

from pathlib import Path

import timm
import torch
from torch import Tensor, nn

from scnet.errors import UserError
from scnet.files import read_json
from scnet.model.spec import STRIDES


def architecture(source: str) -> str:
    """timm's own name for `source`: a name with or without `timm/`, or a downloaded folder."""
    config = Path(source) / "config.json"
    name = read_json(config).get("architecture", "") if config.is_file() else source
    name = name.removeprefix("timm/").partition(".")[0]
    if not timm.is_model(name):
        raise UserError(f"model.backbone {source!r} is not a timm model or a folder with one.")
    return name


class TimmBackbone(nn.Module):
    """Images (N, 3, H, W) in 0..1 to the maps of strides 8, 16 and 32. Builds with no network."""

    mean: Tensor
    std: Tensor

    def __init__(self, source: str) -> None:
        super().__init__()
        self.body = timm.create_model(architecture(source), features_only=True)
        info = vars(self.body)["feature_info"]
        strides, channels = info.reduction(), info.channels()
        if not set(STRIDES) <= set(strides):
            raise UserError(f"model.backbone {source!r} has no maps of strides 8, 16 and 32.")
        self.levels = [strides.index(stride) for stride in STRIDES]
        self.widths = [channels[level] for level in self.levels]
        self.register_buffer("mean", torch.zeros(3, 1, 1))
        self.register_buffer("std", torch.ones(3, 1, 1))

    def load_pretrained(self, source: str) -> None:
        """Take the weights of a folder, or download them from the Hugging Face hub."""
        name = f"local-dir:{source}" if Path(source).is_dir() else source.removeprefix("timm/")
        try:
            trained = timm.create_model(name, pretrained=True, features_only=True)
        except Exception as error:  # the hub's client and timm raise many kinds
            raise UserError(f"Cannot get the weights of {source!r}: {error}") from None
        self.body.load_state_dict(trained.state_dict())
        config: dict[str, tuple[float, ...]] = vars(trained)["pretrained_cfg"]
        self.mean.copy_(torch.tensor(config["mean"]).view(3, 1, 1))
        self.std.copy_(torch.tensor(config["std"]).view(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body((images - self.mean) / self.std)
        return [maps[level] for level in self.levels]
