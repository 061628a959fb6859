"""The detection loss (section 3.3). Every term is a sum, which the loop divides by the objects."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from scnet.model.decode import cells, decode_boxes, flatten
from scnet.model.spec import STRIDES
from scnet.training.aligned_targets import aligned_targets
from scnet.training.candidates import BatchObjects, ignored_cells
from scnet.training.overlap import giou
from scnet.training.paper_targets import paper_targets

ALPHA, BETA = 2, 4
SIZE_WEIGHT = 0.1  # of the L1 term, as in CenterNet
ALIGNED_BOX_WEIGHT = 1.5


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Equation 5 for each score, with the minus sign and the exponent α that the print lacks."""
    positive = targets == 1
    wrong = torch.where(positive, -logits, logits)  # its sigmoid is 1 - ŷ at a centre, else ŷ
    weight = ((1 - targets) ** 2) ** (BETA / 2) + positive  # 1 at a centre; squares are quick
    return weight * wrong.sigmoid() ** ALPHA * functional.softplus(wrong)


def quality_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Quality focal loss (Li et al., 2020): cross-entropy, times the squared error of the score."""
    loss = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return loss * (logits.sigmoid() - targets).square()


def offset_loss(offsets: Tensor, centres: Tensor, places: Tensor) -> Tensor:
    """Binary cross-entropy on tx and ty. A candidate aims at the nearest point of its own cell."""
    wanted = (centres / places[..., 2:] - places[..., :2]).clamp(0, 1)
    return functional.binary_cross_entropy_with_logits(offsets, wanted, reduction="none").sum(-1)


def size_loss(boxes: Tensor, sizes: Tensor, places: Tensor) -> Tensor:
    """L1 on the decoded width and height, in strides."""
    return ((boxes[..., 2:] - boxes[..., :2] - sizes).abs() / places[..., 2:]).sum(-1)


def anchor_loss(anchors: Tensor, sizes: Tensor, places: Tensor) -> Tensor:
    """Smooth L1 between the guided anchor and the object, both as log(size / stride)."""
    wanted = (sizes / places[..., 2:]).log()
    return functional.smooth_l1_loss(anchors, wanted, reduction="none").sum(-1)


def detection_loss(
    maps: Sequence[Tensor],
    anchors: Sequence[Tensor],
    objects: BatchObjects,
    ignored: BatchObjects,
    *,
    kind: str,
    centre: str,
) -> Tensor:
    """The loss of `SCNet.predict`'s output on square images, with "paper" or "aligned" targets."""
    predictions, grid, side = flatten(maps), cells(maps), maps[0].shape[-1] * STRIDES[0]
    offsets, logits = predictions.split([4, predictions.shape[-1] - 4], -1)
    if kind == "paper":
        targets = paper_targets(objects, grid, side, logits.shape)
        scores = focal_loss(logits, targets.scores)
    else:
        targets = aligned_targets(objects, predictions, grid, side, centre)
        scores = quality_loss(logits, targets.scores)
    if len(ignored.boxes):
        scores = scores * ((targets.scores > 0) | ~ignored_cells(ignored, grid, logits.shape))

    slots = objects.images[:, None] * len(grid) + targets.cells  # (K, W)
    offsets, places, sizes = _take(offsets, slots), grid[targets.cells], objects.sizes[:, None]
    boxes = decode_boxes(offsets, places, centre)
    errors = 1 - giou(boxes, objects.boxes[:, None])
    if kind == "paper":
        errors = errors + SIZE_WEIGHT * size_loss(boxes, sizes, places)
        if centre == "cell":
            errors = errors + offset_loss(offsets[..., :2], objects.centres[:, None], places)
    else:
        errors = errors * ALIGNED_BOX_WEIGHT
    if anchors:
        errors = errors + anchor_loss(_take(flatten(anchors), slots), sizes, places)
    return scores.sum() + (errors * targets.weights).sum()


def _take(values: Tensor, slots: Tensor) -> Tensor:
    """(N, A, D) at `slots` (K, W). Unlike indexing, its gradient is repeatable on a CPU."""
    return values.flatten(0, 1).index_select(0, slots.flatten()).unflatten(0, slots.shape)
