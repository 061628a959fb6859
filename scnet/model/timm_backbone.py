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
        name = architecture(source)
        try:
            self.body = timm.create_model(name, features_only=True).eval()
            with torch.no_grad():
                maps = self.body(torch.zeros(1, 3, 64, 96))
            shapes = [tuple(level.shape[2:]) for level in maps]
            self.levels = [shapes.index((64 // stride, 96 // stride)) for stride in STRIDES]
        except (AssertionError, RuntimeError, ValueError):
            raise UserError(
                f"model.backbone {source!r} does not give maps of strides 8, 16 and 32 at any "
                "image size. Choose a convolutional network."
            ) from None
        self.widths = [maps[level].shape[1] for level in self.levels]
        self.body.train()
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

    @torch.no_grad()
    def freeze(self) -> None:
        """Stop training the layers before stride 8, and depthwise kernels.

        They hold a few percent of the weights, and take a third of a step on a CPU.
        """

        def look(layer: nn.Module, inputs: object, output: Tensor) -> None:
            depthwise = isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels
            if depthwise or output.shape[2] > 64 // STRIDES[0]:
                layer.requires_grad_(False)

        layers = [m for m in self.body.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
        hooks = [layer.register_forward_hook(look) for layer in layers]
        self.body.eval()(torch.zeros(1, 3, 64, 96))
        self.body.train()
        for hook in hooks:
            hook.remove()

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body((images - self.mean) / self.std)
        return [maps[level] for level in self.levels]
