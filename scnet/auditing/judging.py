"""A judge's training data, and its detections in the images that it did not train on."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from scnet.auditing.folds import Entry, Fold
from scnet.data.writing import write_coco
from scnet.errors import UserError
from scnet.inference.detections import Detections
from scnet.inference.detector import Detector
from scnet.progress import progress

_FLOOR = 0.01  # weaker detections say nothing
_BATCH = 16
_VALIDATION_IMAGES = 4  # training needs some. It validates once, so they decide nothing.
_IMAGES_A_MINUTE, _FEWEST_IMAGES = 2000, 500  # more would cost time to copy, and go unseen


def write_training_set(
    folder: Path,
    entries: Sequence[Entry],
    fold: Fold,
    classes: Sequence[str],
    minutes: float | None,
) -> None:
    """A COCO dataset of the fold's training images, or of a sample if there are very many."""
    most = max(round(_IMAGES_A_MINUTE * minutes), _FEWEST_IMAGES) if minutes else None
    chosen = np.sort(np.random.default_rng(0).permutation(fold.training)[:most])
    train = [entries[index] for index in chosen]
    with_objects = (entries[i] for i in fold.judged if not entries[i].objects().crowd.all())
    val = list(next(batched(with_objects, _VALIDATION_IMAGES, strict=False), ()))
    if not val or all(entry.objects().crowd.all() for entry in train):
        raise UserError(
            "There are too few labelled images to audit. A judge trains on half of them, and near "
            "copies count as one. Label more images."
        )
    for split, members in (("train", train), ("val", val)):
        _write_split(folder / split, members, classes)


def _write_split(folder: Path, entries: Sequence[Entry], classes: Sequence[str]) -> None:
    folder.mkdir(parents=True)
    images, annotations = [], list[dict[str, object]]()
    for number, entry in enumerate(entries, 1):
        name = f"{number}{Path(entry.name).suffix}"
        (folder / name).write_bytes(entry.data())
        width, height = entry.size
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        boxes, labels, crowds = entry.objects()
        boxes[:, 2:] -= boxes[:, :2]
        for box, label, crowd in zip(boxes.tolist(), labels.tolist(), crowds.tolist(), strict=True):
            own = {"id": len(annotations) + 1, "image_id": number, "category_id": label + 1}
            annotations.append(own | {"bbox": box, "area": box[2] * box[3], "iscrowd": int(crowd)})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    sections = {"categories": categories, "images": images, "annotations": annotations}
    write_coco(folder / "annotations.json", sections)


def detect(judge: Detector, entries: Sequence[Entry], classes: Sequence[str]) -> list[Detections]:
    """The judge's detections in each image, with indices into `classes`."""
    labels = np.array([classes.index(name) for name in judge.classes])
    detections = []
    with progress("Judging", len(entries)) as bar:
        for batch in batched(entries, _BATCH, strict=False):
            for found in judge([entry.data() for entry in batch], threshold=_FLOOR):
                detections.append(Detections(found.boxes, found.scores, labels[found.labels]))
            bar.advance(len(batch))
    return detections
