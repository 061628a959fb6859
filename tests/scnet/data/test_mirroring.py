import cv2
import numpy as np
import pytest

from scnet.data.mirroring import mirroring_keeps_classes
from scnet.data.prepare import prepare

ARROW = np.array(
    [[-1, -0.25], [0.1, -0.25], [0.1, -0.8], [1, 0], [0.1, 0.8], [0.1, 0.25], [-1, 0.25]]
)
FLAG = np.array([[-0.7, -1], [0.7, -0.5], [-0.3, 0], [-0.3, 1], [-0.7, 1]])
MIRROR, UP, DOWN = [-1, 1], ARROW[:, ::-1] * [1, -1], ARROW[:, ::-1]


def dataset_of(root, outlines):
    rng = np.random.default_rng(0)
    for name in ("images", "labels"):
        (root / "source" / name).mkdir(parents=True)
    (root / "source/classes.txt").write_text("\n".join("abcd"[: len(outlines)]))
    for index in range(50):
        image, lines = rng.integers(60, 140, (16, 16, 3), np.uint8), []
        image = cv2.resize(image, (128, 128))
        for centre in ([32, 32], [96, 32], [32, 96], [96, 96]):
            label = rng.integers(len(outlines))
            points = outlines[label] * rng.uniform(12, 26, 2) + centre + rng.uniform(-5, 5, 2)
            cv2.fillPoly(
                image, [points.round().astype(np.int32)], rng.integers(256, size=3).tolist()
            )
            box = np.concatenate([points.min(0) + points.max(0), 2 * np.ptp(points, axis=0)]) / 256
            lines.append(" ".join(map(str, [label, *box])))
        cv2.imwrite(str(root / f"source/images/{index}.png"), image)
        (root / f"source/labels/{index}.txt").write_text("\n".join(lines))
    return prepare(root / "source", root / "prepared")


@pytest.mark.parametrize(
    ("outlines", "safe"),
    [
        ([ARROW, ARROW * MIRROR], False),
        ([UP, DOWN, FLAG, FLAG * MIRROR], False),
        ([UP, DOWN], True),
        ([ARROW, FLAG], True),
    ],
    ids=["left and right", "one pair of four", "up and down", "lopsided but unlike"],
)
def test_mirroring_is_unsafe_only_if_it_makes_another_class(tmp_path, outlines, safe):
    assert mirroring_keeps_classes(dataset_of(tmp_path, outlines)) == safe


@pytest.mark.parametrize("name", ["aquarium", "chess", "bccd"])
def test_real_sets_are_mirrored(datasets, tmp_path, name):
    assert mirroring_keeps_classes(prepare(datasets / name, tmp_path / "prepared"))
