"""Public datasets, against the counts that they were published with."""

import shutil

import numpy as np
import pytest

PUBLISHED = {
    "bccd": ({"train": 205, "val": 87, "test": 72}, 4888, 3),
    "aquarium": ({"train": 448, "val": 127, "test": 63}, 4817, 7),
    "chess": ({"train": 202, "val": 58, "test": 29}, 2870, 13),
    "coco_tiny160": ({"train": 80, "val": 80}, 1520, 80),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_counts_and_perfect_scores(datasets, source, name):
    images, boxes, classes = PUBLISHED[name]
    prepared = source.prepare(datasets / name)
    splits = prepared.summary["splits"]
    dropped = prepared.repairs.get("no_area", 0) + prepared.repairs.get("merged", 0)
    assert {split: counts["images"] for split, counts in splits.items()} == images
    assert sum(counts["boxes"] for counts in splits.values()) == boxes - dropped
    assert len(prepared.dataset.classes) == classes
    assert [prepared.perfect_ap(split) for split in splits] == [1] * len(splits)


def test_voc100_agrees_across_label_sets(datasets, new_source):
    scenes = []
    for labels in ("voc", "darknet", "coco/instances_default.json", "coco/instances_v2.json"):
        source, path = new_source(), datasets / "voc100" / f"labels_{labels}"
        shutil.copytree(datasets / "voc100/images", source.root / "images")
        (shutil.copytree if path.is_dir() else shutil.copy)(path, source.root / path.name)
        prepared = source.prepare()
        assert prepared.perfect_ap("train") == prepared.perfect_ap("val") == 1
        assert (len(prepared.images), sum(map(len, prepared.images.values()))) == (100, 273)
        scenes.append(prepared.images)
    for scene in scenes[1:]:
        for stem, boxes in scenes[0].items():
            for name, *box in boxes:
                rivals = [other for title, *other in scene[stem] if title == name]
                assert np.abs(np.subtract(rivals, box)).max(axis=1).min() <= 1


def test_imagenette(datasets, source):
    dataset = source.prepare(datasets / "imagenette").dataset
    assert dataset.classes[0] == "n01440764"
    assert np.bincount(dataset.split("train").labels).tolist() == [200] * 10
    assert np.bincount(dataset.split("val").labels).tolist() == [50] * 10
