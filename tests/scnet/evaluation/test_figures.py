import json
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from scnet.errors import UserError
from scnet.evaluation.compare import comparison_sheet
from scnet.evaluation.heatmap import channel_sums, overlay
from scnet.evaluation.sheet import claim
from scnet.evaluation.tradeoff import plot_tradeoff, read_points
from scnet.inference.detections import Detections


class Pooling(torch.nn.Conv2d):
    """Its one feature map is the image itself at stride 8."""

    def features(self, images):
        return {"P3": torch.nn.functional.avg_pool2d(images, 8)}


def test_heat_is_the_channel_sum_and_lies_over_its_cause():
    image = np.zeros((200, 512, 3), np.uint8)  # fitted to 256 × 100, and padded to 256 × 128
    image[128:176, 320:368] = (255, 51, 0)
    heat = channel_sums(Pooling(1, 1, 1), image, 256)["P3"]
    assert heat.shape == (100, 256)
    assert heat[76, 172] == pytest.approx(1.2)
    assert heat[20, 20] == 0

    painted = overlay(np.zeros_like(image), heat)
    assert painted[152, 344].argmax() == 0  # red
    assert painted[40, 40].argmax() == 2  # blue
    assert overlay(image, np.ones((4, 4), np.float32)).shape == image.shape


def test_each_detector_draws_in_its_own_column():
    def detector(boxes):
        def detect(image, threshold):
            return Detections(boxes, np.ones(len(boxes)), np.zeros(len(boxes), int))

        detect.classes, detect.card = ("cat",), SimpleNamespace(pixel_range=None)
        return detect

    pair = [("a", detector(np.empty((0, 4)))), ("b", detector(np.array([[480, 240, 720, 400]])))]
    sheet = comparison_sheet(pair, [np.zeros((480, 960, 3), np.uint8)])
    _, columns = np.nonzero(np.ptp(sheet, axis=2) > 50)  # the coloured pixels
    start = sheet.shape[1] // 2 + 3
    assert (columns.min() - start, columns.max() - start) == pytest.approx((240, 360), abs=2)


def test_a_picture_never_replaces_its_input(tmp_path):
    (tmp_path / "a.png").touch()
    with (
        pytest.raises(UserError, match="one of the inputs"),
        claim(tmp_path / "a.png", [tmp_path / "." / "a.png"]),
    ):
        pass
    with pytest.raises(UserError, match="Use one of"):
        claim(tmp_path / "a.txt", [])


@pytest.mark.parametrize("published", [False, True])
def test_the_plot_says_what_is_published_and_on_what_hardware(tmp_path, published):
    points = [{"name": r"$\oops$ <b>", "ap": 0.4, "latency_ms": 5, "hardware": "a laptop"}]
    (tmp_path / "points.json").write_text(json.dumps(points))
    out = tmp_path / "plot.svg"
    plot_tradeoff(out, read_points(tmp_path / "points.json"), with_published=published)
    text = " ".join(ElementTree.parse(out).getroot().itertext())
    assert r"$\oops$ <b>" in text
    assert "Measured: a laptop" in text
    assert [word in text for word in ("Published", "RTX 2080 Ti", "YOLOv3")] == [published] * 3


@pytest.mark.parametrize("points", [[], {"ap": 1}, [{"name": "a", "ap": 40, "latency_ms": 1}]])
def test_bad_points_are_refused(tmp_path, points):
    (tmp_path / "points.json").write_text(json.dumps(points))
    with pytest.raises(UserError, match="must be a list of points"):
        read_points(tmp_path / "points.json")
