"""IoU and GIoU of xyxy boxes (..., 4), pair by pair."""

from torch import Tensor

_EPS = 1e-7


def _area(low: Tensor, high: Tensor) -> Tensor:
    width, height = (high - low).clamp(min=0).unbind(-1)
    return width * height


def _shared_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    (a_low, a_high), (b_low, b_high) = a.chunk(2, -1), b.chunk(2, -1)
    shared = _area(a_low.maximum(b_low), a_high.minimum(b_high))
    return shared, _area(a_low, a_high) + _area(b_low, b_high) - shared + _EPS


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared, union = _shared_and_union(a, b)
    return shared / union


def giou(a: Tensor, b: Tensor) -> Tensor:
    """IoU minus the empty share of the enclosing box. It has a gradient even with no overlap."""
    shared, union = _shared_and_union(a, b)
    hull = _area(a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])) + _EPS
    return shared / union - (hull - union) / hull
