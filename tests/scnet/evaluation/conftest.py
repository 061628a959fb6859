import json

import numpy as np
import pytest
from PIL import Image

from scnet.data.images import decode
from scnet.data.prepare import prepare
from scnet.inference.detections import Detections

CATEGORIES = {"cat": 7, "dog": 3, "bird": 40}


def objects_of(number):
    """(name, xywh) in image `number`, whose grey level is 10 times that."""
    return [
        ("cat", [number, 2, 20, 30]),
        ("dog" if number % 2 else "bird", [40, 10, 30, number + 9]),
    ]


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """A prepared set with gaps in its category ids, and an unlabelled test split of named ids."""
    root = tmp_path_factory.mktemp("pets")
    categories = [{"id": number, "name": name} for name, number in CATEGORIES.items()]
    for split, numbers in {"train": (1, 2), "valid": (3, 4, 5), "test": (6, 7)}.items():
        folder = root / "source" / split
        folder.mkdir(parents=True)
        content = {"images": [], "annotations": [], "categories": categories}
        for number in numbers:
            Image.new("RGB", (80, 48), (10 * number,) * 3).save(folder / f"{number}.png")
            image_id = f"frame-{number}" if split == "test" else 100 * number
            content["images"].append({"id": image_id, "file_name": f"{number}.png"})
            content["annotations"] += [
                {"id": 0, "image_id": image_id, "category_id": CATEGORIES[name], "bbox": box}
                for name, box in objects_of(number)
            ]
        if split == "test":
            del content["annotations"]
        (folder / "_annotations.coco.json").write_text(json.dumps(content))
    return prepare(root / "source", root / "prepared")


class Oracle:
    """A detector that knows the answers, has its own order of classes, and also sees a fish."""

    folder = None

    classes = ("fish", "bird", "cat", "dog")

    def __call__(self, images, threshold):
        return [self._detect(int(decode(image)[0, 0, 0]) // 10) for image in images]

    def _detect(self, number):
        names, boxes = zip(("fish", [0, 0, 9, 9]), *objects_of(number), strict=True)
        boxes = np.array(boxes, np.float32)
        boxes[:, 2:] += boxes[:, :2]
        labels = np.array([self.classes.index(name) for name in names])
        return Detections(boxes, np.array([0.9, 0.8, 0.7], np.float32), labels)


@pytest.fixture
def oracle():
    return Oracle()
