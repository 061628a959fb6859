import numpy as np

from scnet.data.shards import ImageLabels
from scnet.evaluation.evaluate import detect_split
from scnet.evaluation.mistakes import confusions, match_image, review, worst_images

CAT, DOG = 0, 1


def outcomes(objects, detections):
    """Objects are (xyxy, class, crowd); detections (xywh, class), best first."""
    truth = ImageLabels(
        np.array([o[0] for o in objects], np.float32).reshape(-1, 4),
        np.array([o[1] for o in objects], np.int64),
        np.array([o[2] for o in objects], bool),
    )
    boxes = np.array([d[0] for d in detections], float).reshape(-1, 4)
    labels = np.array([d[1] for d in detections], np.int64)
    found = match_image(truth, boxes, np.linspace(0.9, 0.5, len(boxes)), labels)
    return [(outcome.kind, outcome.actual, outcome.predicted) for outcome in found]


def test_each_kind_of_outcome():
    objects = [([x, 0, x + 10, 10], CAT, False) for x in (0, 20, 40)]
    detections = [([0, 0, 10, 10], CAT), ([1, 0, 10, 10], CAT), ([20, 0, 10, 10], DOG)]
    assert outcomes(objects, detections) == [
        ("right", CAT, CAT),
        ("false", None, CAT),
        ("confused", CAT, DOG),
        ("missed", CAT, None),
    ]


def test_a_stronger_box_of_the_wrong_class_does_not_take_the_object():
    found = outcomes([([0, 0, 10, 10], CAT, False)], [([0, 0, 10, 10], DOG), ([0, 0, 10, 9], CAT)])
    assert found == [("false", None, DOG), ("right", CAT, CAT)]


def test_a_crowd_is_never_missed_and_excuses_only_its_own_class():
    found = outcomes([([0, 0, 99, 99], CAT, True)], [([5, 5, 9, 9], CAT), ([5, 5, 9, 9], DOG)])
    assert found == [("false", None, DOG)]


def test_empty_images():
    assert outcomes([], []) == []
    assert outcomes([], [([0, 0, 5, 5], DOG)]) == [("false", None, DOG)]
    assert outcomes([([0, 0, 5, 5], DOG, False)], []) == [("missed", DOG, None)]


def test_review_of_a_split(pets, oracle):
    rows = detect_split(oracle, pets, "val")
    rows[rows[:, 0] == 500, 5] = 0.1  # both objects of the last image fall under the threshold
    rows[0, 6] = 3  # the first image's cat is called a dog
    found = review(pets, "val", rows[::-1], threshold=0.5)
    cat, dog, bird = map(pets.classes.index, ("cat", "dog", "bird"))
    assert confusions(found) == dict.fromkeys(
        [(cat, dog), (dog, dog), (cat, cat), (bird, bird), (cat, None), (dog, None)], 1
    )
    assert worst_images(found, 9) == [2, 0]
