"""A frozen vision transformer, such as DINOv2, as a source of dense features."""

import math
from collections.abc import Iterable
from copy import deepcopy

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from scnet.errors import UserError
from scnet.model.spec import ENCODER_CHANNELS, ENCODER_STRIDE
from scnet.model.timm_models import TimmNetwork, architecture

_DEPTHS = (1 / 3, 2 / 3, 1)  # relative depths of the blocks used; early ones locate edges best


class Encoder(TimmNetwork):
    """Images (N, 3, H, W) in 0..1 to features (N, ENCODER_CHANNELS, H / 16, W / 16).

    The features are principal components of three blocks' outputs, by falling variance.
    """

    projection: Tensor
    offset: Tensor

    def __init__(self, source: str) -> None:
        with torch.device("meta"):
            shape = timm.create_model(architecture(source))
        if not isinstance(shape, VisionTransformer) or shape.pos_embed is None:
            raise UserError(f"{source!r} is not a plain vision transformer, such as DINOv2.")
        # timm resamples the patch kernel, so that one token is one cell of stride 16.
        side = shape.patch_embed.grid_size[0] * ENCODER_STRIDE
        super().__init__(source, patch_size=ENCODER_STRIDE, img_size=side, num_classes=0)
        self.taps = [math.ceil(len(shape.blocks) * depth) - 1 for depth in _DEPTHS]
        inputs = len(self.taps) * shape.embed_dim
        self.register_buffer("projection", torch.zeros(ENCODER_CHANNELS, inputs))
        self.register_buffer("offset", torch.zeros(ENCODER_CHANNELS))
        self.requires_grad_(False)

    @property
    def fitted(self) -> bool:
        return bool(self.projection.any())

    def load_pretrained(self, source: str) -> None:
        # The resampled patch kernel is rounded differently for each number of threads, and the
        # feature cache is named by the weights.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            super().load_pretrained(source)
        finally:
            torch.set_num_threads(threads)
        self.projection.zero_()  # any earlier one was fitted to other weights

    def forward(self, images: Tensor) -> Tensor:
        tokens = self._tokens(images)
        return functional.linear(tokens, self.projection, self.offset).permute(0, 3, 1, 2)

    @torch.no_grad()
    def fit(self, images: Iterable[Tensor]) -> None:
        """Find the principal components on some images, each (1, 3, H, W)."""
        tokens = torch.cat([self._tokens(image).flatten(0, 2) for image in images]).double()
        mean, spread = tokens.mean(0), tokens.std(0) + 1e-6
        tokens = (tokens - mean) / spread
        variances, axes = torch.linalg.eigh(tokens.T @ tokens / len(tokens))
        variances, axes = variances.flip(0)[:ENCODER_CHANNELS], axes.T.flip(0)[:ENCODER_CHANNELS]
        axes *= axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # fix the sign ambiguity
        # Partial whitening: no component dominates, and the noisy last ones stay small.
        projection = axes / (variances[:, None].clamp(min=0) + 1e-3) ** 0.25 / spread
        self.projection[: len(axes)] = projection.half()  # so that saving in float16 is lossless
        self.offset[: len(axes)] = (-projection @ mean).half()

    def _tokens(self, images: Tensor) -> Tensor:
        """(N, H / 16, W / 16, 3 · width). timm's own forward pass exports for one size only."""
        body = self.body
        patches = body.patch_embed.proj(self.normalise(images))
        count, _, rows, columns = patches.shape
        grid = body.patch_embed.grid_size
        table = body.pos_embed[:, -math.prod(grid) :].unflatten(1, grid).permute(0, 3, 1, 2)
        places = functional.interpolate(table.float(), (rows, columns), mode="bicubic")
        x = (patches + places.to(patches.dtype)).flatten(2).transpose(1, 2)
        prefix = torch.cat([t for t in (body.cls_token, body.reg_token) if t is not None], 1)
        if not body.no_embed_class:
            prefix = prefix + body.pos_embed[:, : prefix.shape[1]]
        x = body.norm_pre(torch.cat([prefix.expand(count, -1, -1).to(x.dtype), x], 1))
        outputs = []
        for block in body.blocks:
            outputs.append(x := block(x))
        taken = [body.norm(outputs[tap])[:, body.num_prefix_tokens :] for tap in self.taps]
        return torch.cat(taken, 2).reshape(count, rows, columns, -1)

    def copy_in(self, dtype: torch.dtype) -> Encoder:
        """A copy that computes wholly in `dtype`. Autocast would keep its sums in float32."""
        copy = deepcopy(self).to(dtype)
        if dtype == torch.bfloat16 and self.projection.is_cpu:
            for block in copy.body.blocks:  # two matrix products take 40% of the kernel's time
                block.attn.fused_attn = False
        return copy

    def train(self, mode: bool = True) -> Encoder:
        return nn.Module.train(self, False)
