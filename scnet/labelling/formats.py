"""The layouts of a labelled dataset. CVAT, Label Studio's converter and scnet read each of them."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from scnet.data.letterbox import Size
from scnet.data.writing import write_coco
from scnet.inference.detections import Detections


class Labelled(NamedTuple):
    name: str  # of the image's file
    size: Size
    found: Detections  # its labels are indices into the dataset's classes


class Layout(NamedTuple):
    images: str  # the folder of the images
    write: Callable[[Path, Sequence[Labelled], Sequence[str]], None]


def _write_yolo(root: Path, images: Sequence[Labelled], classes: Sequence[str]) -> None:
    """CVAT needs a split's folder, and Label Studio needs `images` and `labels` to hold no folder.

    So they go inside `train`. A row has no score, which CVAT would refuse.
    """
    labels = root / "train/labels"
    labels.mkdir()
    for name, size, found in images:
        corners = found.boxes.astype(np.float64) / np.tile(size, 2)
        centres, sides = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
        with (labels / f"{PurePosixPath(name).stem}.txt").open("w", encoding="ascii") as file:
            np.savetxt(file, np.column_stack([found.labels, centres, sides]), "%d" + " %.6f" * 4)
    # A JSON string is a YAML string, and keeps a class called `no` from becoming a boolean.
    names = [f"  {i}: {json.dumps(name, ensure_ascii=False)}" for i, name in enumerate(classes)]
    _write_lines(root / "data.yaml", ["train: train/images", "names:", *names])
    _write_lines(root / "train/classes.txt", classes)


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def _write_coco(root: Path, images: Sequence[Labelled], classes: Sequence[str]) -> None:
    objects = (
        (number, box, label)
        for number, image in enumerate(images, 1)
        for box, label in zip(image.found.boxes.tolist(), image.found.labels.tolist(), strict=True)
    )
    annotations = (
        {
            "id": own,
            "image_id": image,
            "category_id": label + 1,
            "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
            "area": round((right - left) * (bottom - top), 2),
            "iscrowd": 0,
            "segmentation": [],  # CVAT needs the key
        }
        for own, (image, (left, top, right, bottom), label) in enumerate(objects, 1)
    )
    records = (
        {"id": own, "file_name": name, "width": width, "height": height}
        for own, (name, (width, height), _) in enumerate(images, 1)
    )
    categories = [{"id": own, "name": name} for own, name in enumerate(classes, 1)]
    (root / "annotations").mkdir()
    write_coco(
        root / "annotations/instances_train.json",
        {"categories": categories, "images": records, "annotations": annotations},
    )


LAYOUTS = {"yolo": Layout("train/images", _write_yolo), "coco": Layout("images/train", _write_coco)}
