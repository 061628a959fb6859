import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import supervision as sv
from PIL import Image

import scnet
from scnet.inference.detections import Detections
from scnet.inference.predict import Predictor


@pytest.fixture
def found():
    boxes = np.array([[10, 30, 40, 60], [50, 30, 90, 70], [60, 80, 90, 95]], np.float32)
    scores = np.array([0.75, 0.5, 0.25], np.float32)
    return Detections(boxes, scores, np.array([1, 0, 1]), ("cat", "dog", "bird"))


@pytest.fixture(scope="module")
def detector(exports):
    return scnet.load(exports["openvino"], exact=True)


def test_names_masks_and_slices(found):
    assert found[found.names == "dog"].scores.tolist() == [0.75, 0.25]
    assert found[1:].names.tolist() == ["cat", "dog"]
    assert found[[2, 0]].scores.tolist() == [0.25, 0.75]
    assert found[-1].boxes.tolist() == [[60, 80, 90, 95]]
    assert (found.counts["dog"], found.counts["bird"]) == (2, 0)
    assert repr(found) == "<Detections: 2 dog, 1 cat>"
    nothing = found[found.names == "bird"]
    assert nothing.boxes.shape == (0, 4) and not nothing[nothing.names == "cat"]
    record = {"name": "dog", "label": 1, "score": 0.75, "box": [10, 30, 40, 60]}
    assert json.loads(json.dumps(found.to_dicts()))[0] == record


def test_a_drawing_is_a_copy_of_the_kind_that_was_given(found, tmp_path):
    image = np.zeros((100, 100, 3), np.uint8)
    Image.fromarray(image).save(path := tmp_path / "a.png")
    drawn = found.draw(image)
    assert drawn[45, 10].any() and not drawn[45, 25].any() and not image.any()
    found.draw(path).save(tmp_path / "drawn.png")
    assert (np.asarray(Image.open(tmp_path / "drawn.png")) == drawn).all()


def test_supervision_counts_the_boxes_in_a_zone(found):
    theirs = found.to_supervision()
    zone = sv.PolygonZone(np.array([[45, 0], [100, 0], [100, 100], [45, 100]]))
    assert theirs[zone.trigger(theirs)]["class_name"].tolist() == ["cat", "dog"]
    assert theirs.confidence.tolist() == [0.75, 0.5, 0.25] and theirs.class_id.tolist() == [1, 0, 1]
    assert not zone.trigger(found[:0].to_supervision()).any()


@pytest.mark.parametrize("size", [(120, 90), (50, 40), (1203, 701)])
def test_opencvs_arrays_give_the_boxes_of_the_file(detector, picture, assert_same, tmp_path, size):
    Image.fromarray(picture(*size)).save(path := tmp_path / "a.png")
    frame, expected = cv2.imread(path), detector(path)
    for result in (detector(frame, bgr=True), *detector([frame, path], bgr=True)):
        assert_same(result, expected)
    assert detector(frame).scores.tolist() != expected.scores.tolist()


@pytest.mark.parametrize("tiles", [(), (128,)])
def test_classes_and_thresholds_select_from_the_whole_result(detector, picture, assert_same, tiles):
    card = replace(detector.card, tiles=tiles, max_detections=10_000)
    detector = scnet.Detector(detector.runtime.with_card(card))
    image = picture(1000, 40) if tiles else picture(96, 96)
    whole = detector(image, threshold=0.05)
    assert len(whole.counts) == 3
    for classes in ("dog", ["dog"], [2], np.array([2])):
        assert_same(detector(image, 0.05, classes=classes), whole[whole.names == "dog"])
    high = float(np.median(whole[whole.names == "dog"].scores))
    floors = np.array([0.05, detector.card.threshold, high], np.float32)
    expected = whole[whole.scores > floors[whole.labels]]
    assert_same(detector(image, {"cat": 0.05, 2: high}), expected)
    assert not detector(image, classes=[])


@pytest.mark.parametrize("nms", ["hard", "gaussian"])
def test_other_classes_do_not_use_up_the_limit(make_model, picture, nms):
    detector, image = scnet.load(make_model(max_detections=1, nms=nms), exact=True), picture(96, 96)
    for name in detector.classes:
        assert detector(image, 0.05, classes=name).names.tolist() == [name]


def test_size_and_iou_act_as_in_the_models_file(detector, exports, picture, assert_same, tmp_path):
    folder = exports["openvino"].copy(tmp_path / "edited")
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | {"size": 160, "nms_iou": 0.2}))
    Image.fromarray(picture(200, 150)).save(path := tmp_path / "a.png")
    before, expected = detector(path), scnet.load(folder, exact=True)(path)
    assert_same(detector(path, size=160, iou=0.2), expected)
    (streamed,) = Predictor(detector.using(classes="dog", size=160), iou=0.2)([path])
    assert_same(streamed.found, expected[expected.names == "dog"])
    assert_same(detector(path), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conf": 0.5}, "Did you mean 'threshold'"),
        ({"imgsz": 320}, "Did you mean 'size'"),
        ({"classes": ["dgo"]}, "Did you mean 'dog'"),
        ({"classes": [3]}, "from 0 to 2"),
        ({"threshold": {"cat": 50}}, "between 0 and 1"),
        ({"threshold": "0.5"}, "between 0 and 1"),
        ({"size": (480, 640)}, "one number"),
        ({"size": 0}, "size must be from"),
        ({"iou": 45}, "iou must be from 0 to 1"),
    ],
)
def test_a_bad_option_is_refused(detector, picture, options, message):
    with pytest.raises(scnet.UserError, match=message):
        detector(picture(96, 96), **options)
