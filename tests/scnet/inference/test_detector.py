import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import batched_nms

import scnet
from scnet.data.draw import draw
from scnet.inference.cuda_runtime import CudaRuntime
from scnet.inference.detector import Detector
from scnet.model.weights import load_network


@pytest.fixture(scope="module")
def detector(model):
    return scnet.load(str(model), exact=True)


def test_matches_the_plain_network_and_torchvision(model, detector, picture):
    image = picture(96, 64)
    network, card = load_network(model)
    with torch.no_grad():
        boxes, logits = network.decode(network(torch.tensor(image).permute(2, 0, 1)[None] / 255))
    scores, labels = logits[0].sigmoid().max(1)
    kept = batched_nms(boxes[0], scores, labels, card.nms_iou)
    kept = kept[scores[kept] > card.threshold]
    found = detector(image)
    assert len(kept) > 5
    assert found.labels.tolist() == labels[kept].tolist()
    np.testing.assert_allclose(found.scores, scores[kept], atol=1e-4)
    np.testing.assert_allclose(found.boxes, boxes[0, kept].numpy().clip(0, [96, 64] * 2), atol=0.01)


def test_every_kind_of_input_gives_the_same_boxes(detector, picture, assert_same, tmp_path):
    image = picture(150, 100)
    Image.fromarray(image).save(path := tmp_path / "a.png")
    flipped_view = image[..., ::-1].copy()[..., ::-1]
    with_alpha = Image.fromarray(image).convert("RGBA")
    for given in (path, str(path), path.read_bytes(), Image.open(path), flipped_view, with_alpha):
        assert_same(detector(given), detector(image))


def test_a_large_jpeg_gives_the_boxes_of_its_whole_pixels(detector, picture):
    Image.fromarray(picture(4000, 3000)).save(file := io.BytesIO(), "JPEG", quality=95)
    found, whole = detector([file.getvalue(), Image.open(file)])
    assert found.labels[0] == whole.labels[0]
    # Two pixels of its input, since random weights amplify rounding.
    np.testing.assert_allclose(found.boxes[0], whole.boxes[0], atol=2 * 4000 / 96)
    np.testing.assert_allclose(detector(file.getvalue()).boxes[0], found.boxes[0], atol=1)


def test_exif_rotation_is_applied(detector, picture, assert_same):
    upright, exif, file = picture(150, 100), Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(file, "PNG", exif=exif)
    for given in (file.getvalue(), Image.open(file)):
        assert_same(detector(given), detector(upright))


def test_a_list_of_mixed_shapes_keeps_its_order_and_results(detector, picture, assert_same):
    images = [picture(200, 60), picture(90, 90, 1), picture(190, 50, 2), picture(40, 160, 3)]
    for found, image in zip(detector(images), images, strict=True):
        assert_same(found, detector(image))
    assert detector([]) == []


def test_a_result_counts_its_boxes(detector, picture):
    found, nothing = (detector(picture(96, 96), threshold=value) for value in (0.1, 1))
    assert len(found) == len(found.boxes) > 3
    assert found and not nothing and len(nothing) == 0
    assert len(found.above(found.scores[2])) == 2


def test_nothing_found(detector, picture):
    found = detector(picture(96, 96), threshold=1)
    assert [array.shape for array in found] == [(0, 4), (0,), (0,)]
    assert [array.dtype for array in found] == [np.float32, np.float32, np.int64]


def test_boxes_in_the_padding_are_dropped(detector, picture):
    boxes = detector(picture(960, 20), threshold=0.001).boxes
    assert len(boxes)
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    assert (boxes <= [960, 20, 960, 20]).all()


def test_threads_may_share_a_detector(exports, picture, assert_same):
    detector = scnet.load(exports["openvino"])
    images = [picture(96, 96, index % 4) for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(list(pool.map(detector, images)), detector(images), strict=True):
            assert_same(found, expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("missing.jpg", "Cannot read missing.jpg"),
        (b"not an image", "not an image"),
        (np.zeros((8, 8, 3)), "uint8"),
        (np.zeros((0, 8, 3), np.uint8), "height, width, 3"),
        (None, "not NoneType"),
    ],
)
def test_a_bad_image_is_refused(detector, given, message):
    with pytest.raises(scnet.UserError, match=message):
        detector(given)


def test_a_threshold_in_percent_is_refused(detector, picture):
    with pytest.raises(scnet.UserError, match="between 0 and 1"):
        detector(picture(96, 96), threshold=25)


@pytest.mark.parametrize("nms", ["hard", "gaussian"])
def test_the_gpu_runtime_gives_the_same_boxes(make_model, picture, assert_same, nms):
    model, images = make_model(nms=nms, max_detections=4), [picture(96, 50), picture(96, 50, 1)]
    on_device = Detector(CudaRuntime(*load_network(model), graphs=True))
    for found, expected in zip(
        on_device(images), scnet.load(model, exact=True)(images), strict=True
    ):
        assert_same(found, expected)
        assert 0 < len(found) <= 4
    assert on_device(images[0], threshold=1).boxes.shape == (0, 4)


@pytest.mark.parametrize("name", ["cat", "<b>鱼\n\x00🐟", "سمك", ""])
def test_drawing_marks_the_box_on_a_copy(name):
    image = np.zeros((100, 100, 3), np.uint8)
    drawn = draw(image, np.array([[20, 40, 80, 90]]), np.array([0]), [name], np.array([0.5]))
    assert drawn[65, 20].any() and drawn[90, 50].any() and drawn[30, 22:40].any()
    assert not drawn[65, 50].any() and not image.any()
