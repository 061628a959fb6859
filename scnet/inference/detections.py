"""The result of detecting objects in one image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scnet.errors import UserError


@dataclass(slots=True, eq=False)
class Detections:
    """The boxes found in one image, best first. `len` counts them."""

    boxes: np.ndarray  # (K, 4) float32, xyxy pixels
    scores: np.ndarray  # (K,) float32
    labels: np.ndarray  # (K,) int64 indices into the detector's classes

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Allows `boxes, scores, labels = found`."""
        return iter((self.boxes, self.scores, self.labels))

    def above(self, threshold: float) -> Detections:
        """The detections whose score exceeds `threshold`."""
        return Detections(*(array[self.scores > threshold] for array in self))


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise UserError(f"The threshold must be between 0 and 1, not {threshold}.")
