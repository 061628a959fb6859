"""What a detector gets wrong at one threshold: confusions between classes, and its worst images."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from hotcoco.primitives import bbox_iou

if TYPE_CHECKING:
    from scnet.data.shards import Dataset, ImageLabels

MATCH_IOU = 0.5
MATRIX_CLASSES = 14

Pairs = Counter[tuple[int | None, int | None]]  # (actual, predicted); None is the background


@dataclass(frozen=True)
class Outcome:
    """One object, one detection, or the two matched. Classes are the dataset's indices."""

    box: tuple[float, ...]  # xyxy: the detection's if there is one, else the object's
    actual: int | None  # None: there is nothing there
    predicted: int | None  # None: nothing was found
    score: float | None

    @property
    def kind(self) -> Literal["right", "missed", "false", "confused"]:
        if self.predicted is None:
            return "missed"
        if self.actual is None:
            return "false"
        return "right" if self.actual == self.predicted else "confused"


@dataclass(frozen=True)
class Matrix:
    """Rows are what is there and columns what was found. The last of each is the background."""

    names: list[str]
    counts: np.ndarray
    pooled: bool  # whether the classes with fewest mistakes share a row and a column


def review(dataset: Dataset, split: str, rows: np.ndarray, threshold: float) -> list[list[Outcome]]:
    """The outcomes of each image of a split, from the (K, 7) rows of `detect_split`."""
    images = dataset.split(split)
    label_of = {category: label for label, category in enumerate(dataset.category_ids)}
    rows = rows[rows[:, 5] >= threshold]
    rows = rows[np.lexsort((-rows[:, 5], rows[:, 0]))]
    starts = np.searchsorted(rows[:, 0], images.image_ids, "left")
    ends = np.searchsorted(rows[:, 0], images.image_ids, "right")
    labels = np.array([label_of[int(category)] for category in rows[:, 6]], np.int64)
    return [
        match_image(images.objects(i), rows[start:end, 1:5], rows[start:end, 5], labels[start:end])
        for i, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]


def match_image(
    objects: ImageLabels, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray
) -> list[Outcome]:
    """Match detections, given as (D, 4) xywh in falling order of score, to one image's objects.

    Detections take objects of their own class first, as in COCO's scoring, and only those left
    over can be confusions. A crowd is never missed, and a box on a crowd of its class is ignored.
    """
    targets = objects.boxes.astype(np.float64)
    targets[:, 2:] -= targets[:, :2]
    overlap = bbox_iou(boxes, targets, objects.crowd.tolist()).reshape(len(boxes), len(targets))
    near = overlap >= MATCH_IOU  # (D, G)
    same = labels[:, None] == objects.labels
    free = ~objects.crowd
    taken: dict[int, int] = {}

    def claim(allowed: np.ndarray) -> None:
        for d in range(len(boxes)):
            if d not in taken and (choices := allowed[d] & free).any():
                taken[d] = int(np.where(choices, overlap[d], 0).argmax())
                free[taken[d]] = False

    claim(near & same)
    ignored = (near & same & objects.crowd).any(axis=1)
    claim(near & ~ignored[:, None])

    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    found = [
        Outcome(
            tuple(corners[d].tolist()),
            int(objects.labels[taken[d]]) if d in taken else None,
            int(labels[d]),
            float(scores[d]),
        )
        for d in range(len(boxes))
        if d in taken or not ignored[d]
    ]
    return found + [
        Outcome(tuple(objects.boxes[g].tolist()), int(objects.labels[g]), None, None)
        for g in np.flatnonzero(free)
    ]


def confusions(outcomes: list[list[Outcome]]) -> Pairs:
    """How often each (actual, predicted) pair of classes occurs; None is the background."""
    return Counter((o.actual, o.predicted) for image in outcomes for o in image)


def matrix(pairs: Pairs, classes: tuple[str, ...]) -> Matrix:
    mistakes: Counter[int] = Counter()
    for (actual, predicted), count in pairs.items():
        for label in {actual, predicted}:
            if label is not None:
                mistakes[label] += count if actual != predicted else 0
    shown = sorted(label for label, _ in mistakes.most_common(MATRIX_CLASSES))
    pooled = len(shown) < len(mistakes)
    names = [classes[label] for label in shown] + ["(other classes)"] * pooled + ["(background)"]
    place: dict[int | None, int] = {None: -1} | {label: i for i, label in enumerate(shown)}
    counts = np.zeros((len(names), len(names)), np.int64)
    for (actual, predicted), count in pairs.items():
        counts[place.get(actual, -2), place.get(predicted, -2)] += count
    return Matrix(names, counts, pooled)


def worst_images(outcomes: list[list[Outcome]], count: int) -> list[int]:
    """Indices of the images with the most mistakes; among equals, the most confident ones."""
    wrong = [[o for o in image if o.kind != "right"] for image in outcomes]
    weight = [(len(image), sum(o.score or 0 for o in image)) for image in wrong]
    ranked = sorted(range(len(wrong)), key=weight.__getitem__, reverse=True)
    return [index for index in ranked[:count] if wrong[index]]
