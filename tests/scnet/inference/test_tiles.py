from dataclasses import replace

import cv2
import numpy as np
import pytest

from scnet.data.tiling import tile_count
from scnet.inference.detector import Detector, load
from scnet.inference.export import export
from scnet.inference.latency import measure
from scnet.inference.predict import Predictor
from scnet.inference.runtime import Runtime
from scnet.model.card import ModelCard
from scnet.model.spec import named


class Rectangles(Runtime):
    """A perfect detector of what it is shown: each patch of red, green or blue is an object."""

    name, batch = "rectangles", 3

    def __init__(self, size, tiles, sides=(1, np.inf)):
        card = ModelCard(named("sc-nano"), ("r", "g", "b"), (1, 2, 3), size, tiles=tiles)
        super().__init__(card)
        self.sides, self.shapes = sides, []

    def forward(self, pixels):
        self.shapes += [image.shape for image in pixels]
        rows = np.zeros((len(pixels), 500, 6), np.float32)
        for image, own in zip(pixels, rows, strict=True):
            found = [
                (x, y, x + w, y + h, 0.5 + 0.4 * area / image.size, label)
                for label in range(3)
                for x, y, w, h, area in patches(image[..., label] > 127)
                if self.sides[0] <= max(w, h) <= self.sides[1]
            ]
            own[: len(found)] = np.reshape(found, (-1, 6))
        return rows[..., :4], rows[..., 4], rows[..., 5].astype(np.int32)


def patches(mask):
    return cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]


def scene(seed, width, height, longest, attempts=400):
    """Rectangles that do not touch, the largest placed first, and rows of their box and class."""
    rng, image, rows = np.random.default_rng(seed), np.zeros((height, width, 3), np.uint8), []
    for side in np.sort(np.exp(rng.uniform(np.log(24), np.log(longest), attempts)))[::-1]:
        w, h = np.minimum(side * rng.uniform(0.5, 1, 2), (width, height)).astype(int)
        x, y, label = rng.integers([width - w + 1, height - h + 1, 3])
        if not image[max(y - 12, 0) : y + h + 12, max(x - 12, 0) : x + w + 12].any():
            image[y : y + h, x : x + w, label] = 255
            rows.append((x, y, x + w, y + h, label))
    return image, np.array(rows)


def assert_each_once(found, truth, tolerance):
    errors = abs(found.boxes[:, None] - truth[:, :4]).max(axis=2)
    hits = (errors <= tolerance) & (found.labels[:, None] == truth[:, 4])
    assert hits.sum(axis=0).tolist() == [1] * len(truth)
    assert len(found) == len(truth)
    assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shape", "size", "tile", "longest"),
    [
        ((2100, 1500), 320, 320, 60),
        ((2100, 1500), 320, 320, 900),  # objects that no tile shows whole
        ((1301, 2503), 416, 700, 500),
        ((3000, 150), 512, 400, 140),
        ((200, 120), 320, 400, 60),
    ],
)
def test_every_object_is_found_once_and_whole(seed, shape, size, tile, longest):
    image, truth = scene(seed, *shape, longest)
    runtime = Rectangles(size, (tile,))
    assert_each_once(Detector(runtime)(image), truth, tolerance=2 * max(tile / size, 1))
    (height, width, _), *others = set(runtime.shapes)
    assert not others and max(height, width) <= 640
    if min(shape) > 1000:
        work = len(runtime.shapes) * height * width / size**2
        assert tile_count(np.array([shape]), [tile]) == pytest.approx(work, rel=0.3)


def test_a_coarser_level_finds_the_objects_that_are_too_long_for_a_tile():
    image = np.zeros((1600, 2000, 3), np.uint8)
    truth = np.array(
        [(40, 40, 60, 56, 0), (900, 40, 1100, 200, 1), (1500, 1100, 1900, 1500, 2)]
    )  # for the first level, for both, and for the second
    for left, top, right, bottom, label in truth:
        image[top:bottom, left:right, label] = 255
    assert_each_once(Detector(Rectangles(320, (320, 1280), (12, 240)))(image), truth, 4)


def test_the_limit_on_boxes_is_for_each_tile():
    image, truth = scene(0, 2000, 2000, 30)
    runtime = Rectangles(320, (320,))
    runtime.card = replace(runtime.card, max_detections=100)
    assert len(Detector(runtime)(image)) == len(truth) > 300


def test_files_lists_and_exports_tile_alike(make_model, picture, tmp_path, assert_same):
    model = make_model(tiles=(384,), image_size=(2800, 200))
    path = tmp_path / "wide.jpg"
    cv2.imwrite(str(path), picture(2800, 200))
    expected = (detector := load(model))(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), 0.3)
    assert expected.boxes[:, 0].max() > 2560  # in the second tile
    assert_same(detector([path, path.read_bytes()], 0.3)[1], expected)
    export(model, tmp_path / "exported", "openvino")
    exported = load(tmp_path / "exported", exact=True)
    assert_same(next(Predictor(exported, 0.3)([path])).found, expected)

    shapes, forward = [], exported.runtime.forward
    exported.runtime.forward = lambda pixels: shapes.append(pixels.shape) or forward(pixels)
    assert measure(exported, seconds=0).network_ms > 0
    assert set(shapes) == {(1, 64, 384, 3)}  # it times the tiles of a typical image
