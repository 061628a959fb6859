"""Everything that preparation changes or leaves out, so that none of it happens silently."""

from collections import Counter
from enum import Enum
from typing import NamedTuple


class Repair(Enum):
    """A kind of repair. Its value is what the summary calls it."""

    CLIPPED = "boxes clipped to their image"
    ORDERED = "boxes with swapped corners, put in order"
    NO_AREA = "boxes with no area, dropped"
    MERGED = "repeated boxes, merged"
    POLYGON = "polygons and masks read as their bounds"
    ROTATED = "rotated boxes read as their bounds"
    CORNERS = "files whose boxes are corners, not sizes, read as such"
    NO_BOX = "objects with no box, dropped"
    TURNED = "images labelled before their EXIF rotation, boxes turned"
    SCALED = "images resized after labelling, boxes scaled"
    WRONG_SIZE = "images with a wrong declared size, real size used"
    WRONG_NAME = "labels with a wrong filename, matched by their own name"
    NO_LABEL_FILE = "images with no label file, kept as background"
    UNLABELLED = "images with no labels, skipped as not labelled yet"
    NO_IMAGE = "labels with no image, skipped"
    UNUSED_IMAGE = "images in no split or with no labels beside them, skipped"
    UNREADABLE = "unreadable images, skipped"
    MISFIT = "images that their labels do not fit, skipped"
    REPEATED_IMAGE = "images listed twice, read once"
    LEAKED = "images also in validation or test, kept there only"
    SPLIT_MADE = "images moved to a new validation split"
    PARENT_DROPPED = "unused parent categories, dropped"
    CATEGORY_ID = "categories matched by name to another id"
    NO_NAMES = "classes with no name, called by their number"
    RENUMBERED = "splits with image ids that are not unique whole numbers, renumbered"
    EXTRA_BANDS = "images with extra bands, which are not read"
    UNUSED_FILE = "label files or archives not used"


class Entry(NamedTuple):
    """One repair, and how many of the source's objects it leaves out.

    `intended` marks what the source itself excludes, which does not count as a loss.
    """

    kind: Repair
    file: str
    detail: str
    objects: int
    intended: bool


class Repairs:
    """The repairs made to one dataset."""

    def __init__(self) -> None:
        self.made: list[Entry] = []

    def add(
        self, kind: Repair, file: str, detail: str = "", objects: int = 0, intended: bool = False
    ) -> None:
        self.made.append(Entry(kind, file, detail or kind.value, objects, intended))

    def counts(self) -> dict[str, int]:
        counted = Counter(entry.kind for entry in self.made)
        return {kind.name.lower(): counted[kind] for kind in Repair if kind in counted}

    def entries(self) -> list[dict[str, str | int]]:
        return [
            {"kind": kind.name.lower(), "file": file, "reason": detail, "objects": objects}
            for kind, file, detail, objects, _ in self.made
        ]
