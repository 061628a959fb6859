"""Labels images one by one, and then writes them up as a dataset."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scnet.data.pixel_range import PixelRange
from scnet.errors import UserError, suggest
from scnet.inference.detections import Detections
from scnet.labelling.formats import Labelled, Layout
from scnet.labelling.shots import Shot, store
from scnet.progress import say
from scnet.text import printable

NOTE = "README.md"


@dataclass(frozen=True)
class Finder:
    """What labelling needs of a detector."""

    detect: Callable[[bytes | np.ndarray], Detections]  # in an image file's bytes, or RGB pixels
    classes: Sequence[str]
    threshold: float
    pixel_range: PixelRange | None = None


def choose_classes(known: Sequence[str], wanted: Sequence[str] | None) -> list[str]:
    """The dataset's classes, in the order in which the user gave them."""
    for name in wanted or ():
        if name not in known:
            raise UserError(f"The model has no class {name!r}. {suggest(name, known)}")
    return list(dict.fromkeys(wanted or known))


@dataclass
class Labeller:
    """Several threads may call `add`."""

    finder: Finder
    classes: list[str]
    layout: Layout
    root: Path
    images: list[Labelled] = field(default_factory=list)

    def __post_init__(self) -> None:
        places = {name: place for place, name in enumerate(self.classes)}
        self._labels = np.array([places.get(name, -1) for name in self.finder.classes])
        (self.root / self.layout.images).mkdir(parents=True)

    def add(self, shot: Shot) -> None:
        try:
            data, suffix, size = store(shot.image, self.finder.pixel_range)
        except UserError as error:
            say(f"Skipped. {printable(str(error))}")
            return
        found = self.finder.detect(shot.image if isinstance(shot.image, np.ndarray) else data)
        labels = self._labels[found.labels]
        kept = labels >= 0
        found = Detections(found.boxes[kept], found.scores[kept], labels[kept])
        (self.root / self.layout.images / (shot.stem + suffix)).write_bytes(data)
        self.images.append(Labelled(shot.stem + suffix, size, found))

    def finish(self, model: str) -> None:
        if not self.images:
            raise UserError("None of the inputs could be read.")
        self.layout.write(self.root, sorted(self.images, key=lambda i: i.name), self.classes)
        note = (
            f"Model-labelled by `scnet label`, with the model `{printable(model)}` and a threshold "
            f"of {self.finder.threshold:.3g}. Expect wrong and missing boxes.\n"
        )
        (self.root / NOTE).write_text(note, "utf-8")

    def describe(self) -> str:
        """For example `Labelled 20 images, 3 of them with no box: 31 car, 4 person.`"""
        counts = Counter(label for image in self.images for label in image.found.labels.tolist())
        boxes = ", ".join(f"{n:,} {self.classes[label]}" for label, n in counts.most_common())
        if not counts:
            return f"The model found nothing in {len(self.images):,} images. Try a lower threshold."
        empty = sum(not len(image.found) for image in self.images)
        aside = f", {empty:,} of them with no box" if empty else ""
        return printable(f"Labelled {len(self.images):,} images{aside}: {boxes}.")
