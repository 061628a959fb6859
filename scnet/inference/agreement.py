"""Whether another runtime computes what PyTorch does."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from scnet.data.letterbox import Size
from scnet.errors import UserError
from scnet.inference.runtime import Runtime

_CELLS = 200  # of each image: those that either side scores highest
_CONFIDENT = 0.25


class DisagreementError(UserError):
    """An export does not compute what its model does."""


@dataclass(frozen=True)
class Difference:
    """Mean differences between two runtimes, over the cells with the highest scores."""

    score: float
    box: float  # of a coordinate, as a share of the box's longer side
    label: float  # the share of cells that are confident, and of another class

    def within(self, limit: Difference) -> bool:
        return bool(np.less_equal(astuple(self), astuple(limit)).all())

    def __str__(self) -> str:
        return (
            f"scores differ by {self.score:.2g}, box sides by {self.box:.2%} "
            f"and {self.label:.1%} of classes"
        )


EXACT = Difference(score=1e-4, box=1e-4, label=0.01)
HALF = Difference(score=0.02, box=0.02, label=0.05)
INT8 = Difference(score=0.08, box=0.08, label=0.15)


def generated_image(size: Size) -> np.ndarray:
    """A picture of coloured shapes, for when there is no real one."""
    random = np.random.default_rng(0)
    image = cv2.resize(random.integers(60, 200, (6, 8, 3), dtype=np.uint8), size)
    for _ in range(12):
        centre = (random.random(2) * size).astype(int).tolist()
        axes = (random.uniform(0.03, 0.15, 2) * max(size)).astype(int).tolist()
        cv2.ellipse(image, centre, axes, 0, 0, 360, random.integers(0, 256, 3).tolist(), cv2.FILLED)
    return image


def difference(reference: Runtime, other: Runtime, images: Sequence[np.ndarray]) -> Difference:
    """How far the proposals of `other` are from those of `reference` on the same RGB images."""
    rows = []
    for image in images:
        (boxes, scores, labels), (their_boxes, their_scores, their_labels) = (
            runtime.proposals(image) for runtime in (reference, other)
        )
        if boxes.shape != their_boxes.shape:
            return Difference(np.inf, np.inf, 1)
        top = np.maximum(scores, their_scores).argsort()[-_CELLS:]  # NaN sorts last, so it counts
        sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True).clip(1)
        relabelled = (labels != their_labels) & (scores > _CONFIDENT)
        errors = abs(scores - their_scores), abs(boxes - their_boxes) / sides, relabelled
        rows.append([error[top].mean() for error in errors])
    return Difference(*np.mean(rows, axis=0).tolist())


def require_agreement(
    reference: Runtime, other: Runtime, images: Sequence[np.ndarray], limit: Difference
) -> Difference:
    """The difference, or a DisagreementError if any part of it is past `limit`."""
    found = difference(reference, other, images)
    if not found.within(limit):
        raise DisagreementError(f"{other.name} disagrees with {reference.name}: {found}.")
    return found
