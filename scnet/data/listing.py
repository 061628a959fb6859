"""What every reader produces: the source's images and labels as written, not yet checked."""

import math
import re
import unicodedata
from array import array
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from scnet.data import limits
from scnet.data.names import folder_of, split_named
from scnet.data.repairs import Repair, Repairs
from scnet.errors import UserError

DETECTION, CLASSIFICATION = "detection", "classification"

# The columns of a box row. AREA is 0 where the source gives none.
IMAGE, X1, Y1, X2, Y2, LABEL, CROWD, AREA = range(8)
CORNERS = slice(X1, Y2 + 1)

ANY_CLASS = -1  # the label of a region that is ignored for every class

Corners = tuple[float, float, float, float]


@dataclass(slots=True)
class Sample:
    """One image. `split` is None where the source does not say."""

    name: str
    split: str | None
    source_id: int | str | None = None
    declared: tuple[float, float] | None = None  # the width and height that its labels state
    label: int = -1  # the class of a classification image
    relative: bool = False  # whether its boxes are in fractions of the upright image
    labelled: bool = True  # False if it has no label file
    objects: int = 0  # the boxes that it has now


@dataclass
class Listing:
    """A source's images, classes and xyxy box rows."""

    kind: str = DETECTION
    samples: list[Sample] = field(default_factory=list)
    rows: array[float] = field(default_factory=lambda: array("d"))
    classes: dict[str, int] = field(default_factory=dict)  # name -> index
    category_ids: list[int | str | None] = field(default_factory=list)
    unlabelled: set[str] = field(default_factory=set)  # splits that come with no labels
    accounted: set[str] = field(default_factory=set)  # label files used, and any file reported
    repairs: Repairs = field(default_factory=Repairs)

    def add_class(self, name: str, source_id: int | str | None, file: str) -> int:
        """The index of the class `name`. The first id given for a name is the one that stays."""
        name = class_name(name)
        if name not in self.classes:
            self.classes[name] = len(self.classes)
            self.category_ids.append(source_id)
        elif source_id not in (None, kept := self.category_ids[self.classes[name]]):
            self.repairs.add(Repair.CATEGORY_ID, file, f"{name!r} has id {source_id}, now {kept}")
        return self.classes[name]

    def sort_classes(self) -> None:
        """Put classes in name order, for layouts that give them no order of their own."""
        names = sorted(self.classes)
        places = np.append(np.argsort([self.classes[name] for name in names]), ANY_CLASS)
        rows = self.box_rows()
        rows[:, LABEL] = places[rows[:, LABEL].astype(np.int64)]
        self.classes = {name: index for index, name in enumerate(names)}

    def extend(self, other: Listing, file: str) -> None:
        """Add another export, whose first label file is `file`. Classes are matched by name."""
        classes = zip(other.classes, other.category_ids, strict=True)
        labels = np.array([*(self.add_class(name, own, file) for name, own in classes), ANY_CLASS])
        rows = other.box_rows()
        rows[:, LABEL] = labels[rows[:, LABEL].astype(np.int64)]
        rows[:, IMAGE] += len(self.samples)
        self.rows.extend(other.rows)
        self.samples += other.samples
        self.accounted |= other.accounted
        self.repairs.made += other.repairs.made

    def remove_images(self, images: set[int]) -> None:
        """Remove images that have no boxes."""
        rows = self.box_rows()
        rows[:, IMAGE] -= np.searchsorted(sorted(images), rows[:, IMAGE])
        self.samples = [sample for index, sample in enumerate(self.samples) if index not in images]

    def split_by_folders(self) -> None:
        """Where one label file covers several splits, the images' folders tell them apart."""
        unsaid = [sample for sample in self.samples if sample.split is None]
        named = [split_named(folder_of(sample.name)) for sample in unsaid]
        if len(set(named)) > 1:
            for sample, split in zip(unsaid, named, strict=True):
                sample.split = split

    def box_rows(self) -> NDArray[np.float64]:
        """A (K, 8) view of the boxes."""
        return np.frombuffer(self.rows, np.float64).reshape(-1, AREA + 1)

    def add_image(self, sample: Sample) -> int:
        self.samples.append(sample)
        return len(self.samples) - 1

    def skip_image(self, image: int, kind: Repair, detail: str) -> None:
        """Report that an image is left out, with its objects."""
        sample = self.samples[image]
        self.repairs.add(kind, sample.name, detail, sample.objects)

    def add_box(
        self, image: int, corners: Corners, label: int, crowd: bool = False, area: float = 0
    ) -> None:
        sample = self.samples[image]
        sample.objects += label != ANY_CLASS
        if sample.objects > limits.BOXES_PER_IMAGE:
            raise too_many_boxes(sample.name)
        self.rows.extend((image, *corners, label, crowd, area))


def too_many_boxes(image: str) -> UserError:
    return UserError(f"{image} has more than the limit of {limits.BOXES_PER_IMAGE:,} boxes.")


def class_name(written: str) -> str:
    return unicodedata.normalize("NFC", written.strip())


def number(value: object) -> float:
    """A finite number, however a tool wrote it. Raises ValueError with the cause."""
    try:
        if (
            isinstance(value, str)
            and "," in value
            and not re.fullmatch(r"[1-9]\d{0,2},\d{3}", value)
        ):
            value = value.replace(",", ".")  # a decimal comma, unless it could mark thousands
        result = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{value!r:.40} is not a finite number")
    return result


def flag(value: object) -> bool:
    """A yes or no, written as a number or a word. Raises ValueError if it is neither."""
    if not isinstance(value, str):
        return bool(value)
    word = value.strip().lower()
    if word in ("", "false", "no", "none", "unspecified"):
        return False
    return word in ("true", "yes") or number(word) != 0


def declared_size(width: object, height: object) -> tuple[float, float] | None:
    """The size that a label file states, or None if it is absent, zero or no number."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def bounds(points: list[float]) -> Corners:
    """The xyxy box around [x, y, x, y, ...]."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def rotated_bounds(box: Corners, degrees: float) -> Corners:
    """The xyxy box around `box` once it is rotated about its centre."""
    x1, y1, x2, y2 = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, half_width, half_height = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
    reach_x, reach_y = half_width * cos + half_height * sin, half_width * sin + half_height * cos
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y
