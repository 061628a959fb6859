"""Which detections are right, and the precision and recall that follow at any threshold."""

from dataclasses import dataclass

import numpy as np

FEW_OBJECTS = 10  # with fewer, one object moves a class's recall by more than 0.1


@dataclass(frozen=True)
class ClassFigures:
    objects: int
    ap: float
    ap50: float
    precision: float
    recall: float
    f1: float

    @property
    def too_few(self) -> bool:
        """Whether the class has too few objects for its figures to be trusted."""
        return self.objects < FEW_OBJECTS


@dataclass(frozen=True)
class Verdicts:
    """The detections of a split, matched at IoU 0.5. Those on crowds are left out."""

    scores: np.ndarray  # (K,)
    right: np.ndarray  # (K,) bool
    labels: np.ndarray  # (K,) indices into `objects`
    objects: np.ndarray  # (classes,) the number of true objects

    def overall(self, threshold: float) -> dict[str, float]:
        """Precision, recall and F1 of the boxes that score over `threshold`."""
        kept = self.scores > threshold
        return _rates(int(self.right[kept].sum()), int(kept.sum()), int(self.objects.sum()))

    def by_class(self, threshold: float) -> list[dict[str, float]]:
        kept, classes = self.scores > threshold, len(self.objects)
        hits = np.bincount(self.labels[kept & self.right], minlength=classes)
        boxes = np.bincount(self.labels[kept], minlength=classes)
        return [_rates(*own) for own in np.column_stack([hits, boxes, self.objects]).tolist()]


def _rates(hits: int, boxes: int, objects: int) -> dict[str, float]:
    """A rate of nothing is 0."""
    return {
        "precision": hits / max(boxes, 1),
        "recall": hits / max(objects, 1),
        "f1": 2 * hits / max(boxes + objects, 1),
    }
