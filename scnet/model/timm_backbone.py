"""A timm network in place of the SC backbone."""

import torch
from torch import Tensor, nn

from scnet.errors import UserError
from scnet.model.spec import STRIDES
from scnet.model.timm_models import TimmNetwork


class TimmBackbone(TimmNetwork):
    """Images (N, 3, H, W) in 0..1 to the maps of strides 8, 16 and 32."""

    def __init__(self, source: str) -> None:
        try:
            super().__init__(source, features_only=True)
            with torch.no_grad():
                maps = self.body.eval()(torch.zeros(1, 3, 64, 96))
            shapes = [tuple(level.shape[2:]) for level in maps]
            self.levels = [shapes.index((64 // stride, 96 // stride)) for stride in STRIDES]
        except AssertionError, RuntimeError, ValueError:
            raise UserError(
                f"model.backbone {source!r} does not give maps of strides 8, 16 and 32 at any "
                "image size. Choose a convolutional network."
            ) from None
        self.widths = [maps[level].shape[1] for level in self.levels]
        self.body.train()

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
        maps = self.body(self.normalise(images))
        return [maps[level] for level in self.levels]
