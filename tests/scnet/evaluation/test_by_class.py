import numpy as np
import pytest

from scnet.evaluation.coco import match, read_truth
from scnet.evaluation.evaluate import describe

NAMES = {9: "cat", 2: "dog", 5: "bird"}


def cell(number):
    return [20 * number, 0, 10, 10]


@pytest.fixture(scope="module")
def result():
    """Ten cats and two dogs. Six cats are found and one dog, and each class has a false box."""
    objects = [
        {"image_id": 1, "category_id": 9 if n < 10 else 2, "bbox": cell(n)} for n in range(12)
    ]
    categories = [{"id": key, "name": name} for key, name in NAMES.items()]
    truth = read_truth({"images": [{"id": 1}], "annotations": objects, "categories": categories})
    rows = [[1, *cell(n), 0.9 - n / 10, 9] for n in range(6)]
    rows += [[1, *cell(10), 0.3, 2], [1, *cell(11), 0.65, 9], [1, *cell(0), 0.95, 2]]
    return describe(match(truth, np.array([*rows, [1, *cell(20), 0.99, 5]])))


@pytest.mark.parametrize(
    ("threshold", "cat", "dog", "overall"),
    [
        (0.2, (6 / 7, 6 / 10), (1 / 2, 1 / 2), (7 / 10, 7 / 12)),
        (0.62, (3 / 4, 3 / 10), (0, 0), (3 / 6, 3 / 12)),
        (1, (0, 0), (0, 0), (0, 0)),
    ],
)
def test_precision_and_recall_at_any_threshold(result, threshold, cat, dog, overall):
    moved = result.at(threshold)
    rates = {name: (own.precision, own.recall) for name, own in moved.classes.items()}
    assert rates == {"cat": cat, "dog": dog}
    assert (moved.metrics["precision"], moved.metrics["recall"]) == overall
    assert moved.metrics["ap"] == result.metrics["ap"]


def test_the_best_threshold_gives_its_own_figures_again(result):
    assert result.at(result.threshold).metrics == result.metrics


def test_ap50_and_the_mark_of_a_rare_class(result):
    cat, dog = result.classes["cat"], result.classes["dog"]
    assert dog.ap50 == pytest.approx(0.5 * 51 / 101)
    assert (cat.ap50 + dog.ap50) / 2 == pytest.approx(result.metrics["ap50"])
    assert (cat.objects, cat.too_few, dog.objects, dog.too_few) == (10, False, 2, True)
    assert "2*       dog" in str(result) and "10       cat" in str(result)
    assert "No objects to judge by: bird" in str(result)
