"""The whole detector, and its backbone as a classifier for pretraining."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from scnet.errors import UserError
from scnet.model.adapter import Adapter
from scnet.model.backbone import Backbone
from scnet.model.decode import cells, decode_boxes, flatten
from scnet.model.dropblock import DropBlock
from scnet.model.fpn import SCFPN
from scnet.model.head import Head
from scnet.model.sc_block import style_of
from scnet.model.spec import STRIDES, ModelSpec, named

if TYPE_CHECKING:
    from scnet.model.encoder import Encoder
    from scnet.model.timm_backbone import TimmBackbone


def _backbone(spec: ModelSpec) -> Backbone | TimmBackbone:
    if not spec.backbone:
        return Backbone(spec)
    from scnet.model.timm_backbone import TimmBackbone  # importing timm takes seconds

    return TimmBackbone(spec.backbone)


def _encoder(spec: ModelSpec) -> Encoder | None:
    if not spec.encoder:
        return None
    from scnet.model.encoder import Encoder

    return Encoder(spec.encoder)


class SCNet(nn.Module):
    """RGB images (N, 3, H, W) in 0..1 to a (N, 4 + classes, H / stride, W / stride) map per level.

    H and W are multiples of 32.
    """

    def __init__(self, spec: ModelSpec, num_classes: int) -> None:
        super().__init__()
        if num_classes < 1:
            raise UserError(f"A detector needs at least one class, not {num_classes}.")
        self.spec, self.num_classes = spec, num_classes
        self.backbone = _backbone(spec)
        self.dropblock = DropBlock()
        self.neck = SCFPN(self.backbone.widths, spec)
        self.heads = nn.ModuleList(
            Head(width, num_classes, style_of(spec), guided=spec.guided_anchoring)
            for width in self.neck.widths
        )
        self.encoder = _encoder(spec)
        self.adapter = Adapter(self.neck.widths, style_of(spec)) if spec.encoder else None
        self.distiller: nn.Module | None = None  # only while it trains with a teacher

    def features(self, images: Tensor, encoded: Tensor | None = None) -> dict[str, Tensor]:
        """The backbone's maps P3 to P5, and SC-FPN's maps F3 to F5.

        `encoded` is the encoder's output for `images`, if the caller has it already.
        """
        if not torch.jit.is_tracing() and any(side % STRIDES[-1] for side in images.shape[2:]):
            raise UserError(f"Image sides must be multiples of 32, not {tuple(images.shape[2:])}.")
        p, added = self.backbone(images), []
        if self.encoder and self.adapter:
            added = self.adapter(self.encoder(images) if encoded is None else encoded)
        f = self.neck([self.dropblock(level) for level in p], added)
        return dict(zip(("P3", "P4", "P5", "F3", "F4", "F5"), (*p, *f), strict=True))

    def predict(self, features: Mapping[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """The heads' output maps, and the anchors for the anchor loss, if anchoring is guided."""
        levels = [head(features[f"F{3 + i}"]) for i, head in enumerate(self.heads)]
        return [y for y, _ in levels], [anchor for _, anchor in levels if anchor is not None]

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.predict(self.features(images))[0]

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """xyxy boxes (N, A, 4) in input pixels and class logits (N, A, classes), in fp32."""
        flat = flatten(maps).float()
        return decode_boxes(flat[..., :4], cells(maps), self.spec.centre), flat[..., 4:]


class Classifier(nn.Module):
    """Images to class logits (N, classes), through the backbone that a detector then inherits."""

    def __init__(self, spec: ModelSpec, num_classes: int) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = _backbone(spec)
        self.dropblock = DropBlock()
        self.classifier = nn.Linear(self.backbone.widths[-1], num_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.dropblock(self.backbone(images)[-1]).mean((2, 3)))


Network = SCNet | Classifier


def build(model: str | ModelSpec, num_classes: int = 80) -> SCNet:
    """A detector with random weights, from a name such as "sc-59" or from a spec."""
    return SCNet(named(model) if isinstance(model, str) else model, num_classes)
