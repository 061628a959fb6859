"""A sheet of the images on which a detector makes the most mistakes."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched
from pathlib import PurePath

import numpy as np

from scnet.data.draw import draw_box, legible_name
from scnet.data.letterbox import size_of
from scnet.data.shards import Split
from scnet.evaluation import sheet
from scnet.evaluation.mistakes import Outcome, worst_images

IMAGES, COLUMNS = 12, 4
COLOURS = {
    "right": [90, 220, 110], "missed": [255, 215, 60], "false": [255, 110, 100],
    "confused": [215, 150, 255],
}  # fmt: skip
_LEAST_SIDE = 10  # px in a panel. If the usual mistake would be smaller, the panel is a crop.
_MOST_TAGS = 12  # more would hide the image


def mistakes_sheet(
    images: Split, classes: Sequence[str], outcomes: list[list[Outcome]]
) -> np.ndarray:
    """One RGB picture. `outcomes` are those of `review`."""
    names = [legible_name(name, index) for index, name in enumerate(classes)]
    panels = [_panel(images, i, names, outcomes[i]) for i in worst_images(outcomes, IMAGES)]
    counts = Counter[str](outcome.kind for image in outcomes for outcome in image)
    key = [
        (f"{kind}: {counts[kind]} in all {len(images)} images", np.full((8, 240, 3), own, np.uint8))
        for kind, own in COLOURS.items()
    ]
    return sheet.arrange([key, *batched(panels, COLUMNS, strict=False)])


def _panel(images: Split, index: int, names: list[str], outcomes: list[Outcome]) -> sheet.Panel:
    wrong = [outcome for outcome in outcomes if outcome.kind != "right"]
    size = images.sizes[index].astype(np.float64)
    corner, extent = _view(np.array([outcome.box for outcome in wrong]), size)
    pixels = images.image(index, round(sheet.PANEL * size.max() / extent.max()))
    scale = np.array(size_of(pixels)) / size
    (left, top), (right, bottom) = np.floor(corner * scale), np.ceil((corner + extent) * scale)
    canvas = np.array(sheet.to_panel(pixels[int(top) : int(bottom), int(left) : int(right)]))
    zoom = np.tile(np.array(size_of(canvas)) / extent, 2)

    boxes = {outcome: (outcome.box - np.tile(corner, 2)) * zoom for outcome in outcomes}
    shown = [
        o for o in outcomes if (boxes[o][2:] > 0).all() and (boxes[o][:2] < size_of(canvas)).all()
    ]
    tagged = [outcome for outcome in shown if outcome.kind != "right"][:_MOST_TAGS]
    for outcome in sorted(shown, key=tagged.__contains__):
        text = _text(outcome, names) if outcome in tagged else ""
        draw_box(canvas, boxes[outcome], COLOURS[outcome.kind], text, line=1)
    cropped = ", cropped" if (extent < size).any() else ""
    return f"{len(wrong)} wrong{cropped}: {PurePath(images.file_name(index)).name}", canvas


def _view(boxes: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corner and the extent of what a panel shows: the image, or a part around a box."""
    usual = max(float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))), 1)
    if usual * sheet.PANEL / size.max() >= _LEAST_SIDE:
        return np.zeros(2), size
    extent = np.minimum(size, round(usual * sheet.PANEL / (2 * _LEAST_SIDE)))
    return ((boxes[0, :2] + boxes[0, 2:] - extent) // 2).clip(0, size - extent), extent


def _text(outcome: Outcome, names: list[str]) -> str:
    """`cat` if it was missed, `dog 0.61` for a false box, and `cat as dog 0.61` for a confusion."""
    labels = (label for label in (outcome.actual, outcome.predicted) if label is not None)
    score = "" if outcome.score is None else f" {outcome.score:.2f}"
    return " as ".join(names[label] for label in labels) + score
