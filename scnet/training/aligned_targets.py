"""Task-aligned targets (Feng et al., TOOD, 2021): each object trains its best-matching cells."""

from typing import NamedTuple

import torch
from torch import Tensor

from scnet.model.decode import decode_boxes
from scnet.model.spec import STRIDES
from scnet.training.candidates import BatchObjects, window, winners
from scnet.training.overlap import iou

REACH = 1  # cells from the centre, on every level
POSITIVES = 9
SCORE_POWER, IOU_POWER = 0.5, 4.0
FLOOR = 0.3  # the best cell's score target at IoU 0, so that scores learn before boxes are good


class AlignedTargets(NamedTuple):
    cells: Tensor  # (K, W) the cells that may train each object, as indices into A
    weights: Tensor  # (K, W) each cell's box loss weight; a cell trains one object at most
    scores: Tensor  # (K, W) the target for the object's class. All other scores have a target of 0.


@torch.no_grad()
def aligned_targets(
    objects: BatchObjects, predictions: Tensor, grid: Tensor, side: int, centre: str
) -> AlignedTargets:
    """Targets for `predictions` (N, A, 4 + C). A score's target is the quality of the box."""
    shape = predictions[..., 4:].shape
    levels = torch.arange(len(STRIDES), device=grid.device).expand(len(objects.boxes), -1)
    near = window(objects.centres, levels, side, REACH)
    images, places, truth = objects.images[:, None], grid[near.cells], objects.boxes[:, None]
    overlap = iou(decode_boxes(predictions[images, near.cells, :4].float(), places, centre), truth)
    score = predictions[images, near.cells, 4 + objects.labels[:, None]].float().sigmoid()

    points = (places[..., :2] + 0.5) * places[..., 2:]
    inside = ((points > truth[..., :2]) & (points < truth[..., 2:])).all(-1)
    inside[:, (2 * REACH + 1) ** 2 // 2] = True  # a tiny object still has its finest centre cell
    alignment = (score**SCORE_POWER * overlap**IOU_POWER).clamp(min=1e-30) * (inside & near.valid)

    alignment, chosen = alignment.topk(POSITIVES)
    cells, overlap = near.cells.gather(1, chosen), overlap.gather(1, chosen)
    won = winners(objects, cells, (overlap + 1e-6) * (alignment > 0), shape)
    alignment, best = alignment * won, (overlap * won).amax(1, keepdim=True)
    weights = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30)
    quality = FLOOR + (1 - FLOOR) * best
    return AlignedTargets(cells, weights, weights * quality)
