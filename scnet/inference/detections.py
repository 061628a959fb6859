"""The result of detecting objects in one image."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from PIL import Image

from scnet.data.draw import draw
from scnet.data.pixel_range import PixelRange
from scnet.errors import UserError
from scnet.inference.pictures import Picture, as_array

if TYPE_CHECKING:
    import supervision


@dataclass(slots=True, eq=False, repr=False)
class Detections:
    """The boxes found in one image, best first. `len` counts them, and an index selects some."""

    boxes: np.ndarray  # (K, 4) float32, xyxy pixels
    scores: np.ndarray  # (K,) float32
    labels: np.ndarray  # (K,) int64 indices into `classes`
    classes: tuple[str, ...] = ()  # the detector's
    pixel_range: PixelRange | None = None  # the detector's, to draw on an image of over 8 bits

    @property
    def names(self) -> np.ndarray:
        """(K,) the class name of each box."""
        return np.array(self.classes)[self.labels] if self.classes else self.labels.astype(str)

    @property
    def counts(self) -> Counter[str]:
        """The number of boxes of each class."""
        return Counter(self.names.tolist())

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Allows `boxes, scores, labels = found`."""
        return iter((self.boxes, self.scores, self.labels))

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Detections:
        """The boxes of a mask, a slice, a list of positions or one position."""
        rows = np.arange(len(self))[index].reshape(-1)
        boxes, scores, labels = (array[rows] for array in self)
        return Detections(boxes, scores, labels, self.classes, self.pixel_range)

    def __repr__(self) -> str:
        objects = ", ".join(f"{count} {name}" for name, count in self.counts.most_common())
        return f"<Detections: {objects or 'nothing'}>"

    def above(self, threshold: float) -> Detections:
        """The detections whose score exceeds `threshold`."""
        return self[self.scores > threshold]

    @overload
    def draw(self, image: np.ndarray) -> np.ndarray: ...

    @overload
    def draw(self, image: str | PathLike[str] | bytes | Image.Image) -> Image.Image: ...

    def draw(self, image: Picture) -> np.ndarray | Image.Image:
        """A copy of `image` with the boxes on it.

        An array gives an array in the same order of channels. Anything else gives a PIL image.
        """
        pixels = as_array(image, self.pixel_range)
        drawn = draw(pixels, self.boxes, self.labels, self.classes, self.scores)
        return drawn if isinstance(image, np.ndarray) else Image.fromarray(drawn)

    def to_dicts(self) -> list[dict[str, Any]]:
        """One record of plain values for each box, for JSON or a data frame."""
        columns = (array.tolist() for array in (self.names, self.labels, self.scores, self.boxes))
        keys = ("name", "label", "score", "box")
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_supervision(self) -> supervision.Detections:
        """For the trackers, zones and annotators of the `supervision` package."""
        import supervision

        boxes, scores, labels = (array.copy() for array in self)
        return supervision.Detections(
            xyxy=boxes, confidence=scores, class_id=labels, data={"class_name": self.names}
        )


def check_threshold(threshold: float) -> None:
    if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise UserError(f"The threshold must be between 0 and 1, not {threshold!r}.")
