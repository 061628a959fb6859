"""The detection loss (section 3.3). Each term is a sum, which the step divides by object count."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from scnet.model.decode import cells, decode_boxes, flatten
from scnet.model.spec import STRIDES
from scnet.training.aligned_targets import aligned_targets
from scnet.training.candidates import BatchObjects, touched_cells
from scnet.training.overlap import giou
from scnet.training.paper_targets import paper_targets

ALPHA, BETA = 2, 4
SIZE_WEIGHT = 0.1  # of the L1 term, as in CenterNet
ALIGNED_BOX_WEIGHT = 1.5
_OFF = -1e4  # added to a logit, so that it has no loss as background


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Equation 5 for each score, with the minus sign and the exponent α that the paper omits."""
    positive = targets == 1
    wrong = torch.where(positive, -logits, logits)  # its sigmoid is 1 - ŷ at a centre, else ŷ
    weight = ((1 - targets) ** 2) ** (BETA / 2) + positive  # 1 at a centre; squares are quick
    return weight * wrong.sigmoid() ** ALPHA * functional.softplus(wrong)


def quality_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Quality focal loss (Li et al., 2020): cross-entropy, times the squared error of the score."""
    loss = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return loss * (logits.sigmoid() - targets).square()


class _BackgroundLoss(torch.autograd.Function):
    """The sum of `quality_loss` at targets of 0, which nearly all scores have.

    With 80 classes, leaving its gradient to autograd takes a fifth of a step on a CPU.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, shift: Tensor) -> Tensor:
        """`shift` is added to the logits, and overwritten."""
        miss = shift.add_(logits).clamp_(max=80).neg_().sigmoid_()  # 1 - p
        score = 1 - miss
        square, log_miss = score * score, miss.log()
        loss = -torch.dot(square.flatten(), log_miss.flatten())
        ctx.save_for_backward(score.addcmul_(miss, log_miss, value=-2).mul_(square))
        return loss

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * grad, None


def offset_loss(offsets: Tensor, centres: Tensor, places: Tensor) -> Tensor:
    """Binary cross-entropy on tx and ty. The target is clamped to the candidate's own cell."""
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
    labelled: Tensor,
    *,
    kind: str,
    centre: str,
) -> Tensor:
    """The loss of `SCNet.predict`'s output on square images, with "paper" or "aligned" targets.

    `labelled` (C,) is false for a class whose objects may be in the images without a label.
    """
    predictions, grid, side = flatten(maps), cells(maps), maps[0].shape[-1] * STRIDES[0]
    shift = _background_shift(predictions.shape, ignored, labelled, grid)
    images, columns = objects.images[:, None], 4 + objects.labels[:, None]
    if kind == "paper":
        logits = predictions[..., 4:].float()
        wanted, chosen, weights = paper_targets(objects, grid, side, logits.shape)
        scores = (focal_loss(logits, wanted) * ((wanted > 0) | (shift[..., 4:] == 0))).sum()
    else:
        chosen, weights, wanted = aligned_targets(objects, predictions, grid, side, centre)
        shift.index_put_((images, chosen, columns), _OFF * (weights > 0), accumulate=True)
        scores = _BackgroundLoss.apply(predictions, shift)

    slots = images * len(grid) + chosen  # (K, W)
    taken, places, sizes = _take(predictions, slots), grid[chosen], objects.sizes[:, None]
    boxes = decode_boxes(taken[..., :4], places, centre)
    errors = 1 - giou(boxes, objects.boxes[:, None])
    if kind == "paper":
        errors = errors + SIZE_WEIGHT * size_loss(boxes, sizes, places)
        if centre == "cell":
            errors = errors + offset_loss(taken[..., :2], objects.centres[:, None], places)
    else:
        errors = errors * ALIGNED_BOX_WEIGHT
        own = taken.take_along_dim(columns[..., None], 2)[..., 0]
        scores = scores + (quality_loss(own, wanted) * (weights > 0)).sum()
    if anchors:
        errors = errors + anchor_loss(_take(flatten(anchors), slots), sizes, places)
    return scores + (errors * weights).sum()


def _background_shift(
    shape: torch.Size, ignored: BatchObjects, labelled: Tensor, grid: Tensor
) -> Tensor:
    """(N, A, 4 + C): 0 for a score that may count as background, and _OFF or less elsewhere."""
    shift = (_OFF * ~functional.pad(labelled, (4, 0))).expand(shape).clone()
    where = ignored.images, 4 + ignored.labels
    shift.mT.index_put_(where, _OFF * touched_cells(ignored, grid), accumulate=True)
    return shift


def _take(values: Tensor, slots: Tensor) -> Tensor:
    """(N, A, D) at `slots` (K, W). Unlike indexing, its gradient is repeatable on a CPU."""
    return values.flatten(0, 1).index_select(0, slots.flatten()).unflatten(0, slots.shape).float()
