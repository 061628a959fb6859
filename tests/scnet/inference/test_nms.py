import math

import numpy as np
import pytest

from scnet.inference.nms import suppress


def iou_of(a, b):
    width = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    height = max(0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height
    return width * height / union if union else 0


def literal(boxes, scores, labels, method, iou, threshold):
    """Figure 2 of Bodla et al., one pair at a time."""
    pending, done = dict(enumerate(scores.tolist())), []
    boxes = boxes.tolist()
    while pending:
        best = max(pending, key=pending.get)
        done.append((best, pending.pop(best)))
        for other in pending:
            overlap = iou_of(boxes[best], boxes[other]) if labels[best] == labels[other] else 0
            if method == "gaussian":
                pending[other] *= math.exp(-(overlap**2) / 0.5)
            elif overlap > iou:
                pending[other] *= 1 - overlap if method == "linear" else 0
    return [pair for pair in done if pair[1] > threshold]


@pytest.mark.parametrize("method", ["hard", "gaussian", "linear"])
@pytest.mark.parametrize(("count", "classes"), [(1, 1), (7, 1), (40, 3), (250, 1), (250, 4)])
@pytest.mark.parametrize("threshold", [0.001, 0.3])
def test_matches_the_literal_algorithm(crowd, method, count, classes, threshold):
    boxes, scores, labels = crowd(count, classes)
    kept, final = suppress(
        boxes, scores, labels, method=method, iou=0.45, threshold=threshold, limit=300
    )
    expected = literal(boxes, scores, labels, method, 0.45, threshold)
    assert kept.tolist() == [index for index, _ in expected]
    assert final == pytest.approx([score for _, score in expected], rel=1e-4)


@pytest.mark.parametrize("method", ["hard", "gaussian", "linear"])
def test_the_limit_keeps_the_best(crowd, method):
    candidates = crowd(200, 2)
    everything, _ = suppress(*candidates, method=method, iou=0.5, threshold=0.001, limit=300)
    first, _ = suppress(*candidates, method=method, iou=0.5, threshold=0.001, limit=5)
    assert first.tolist() == everything[:5].tolist()


def test_no_boxes(crowd):
    kept, final = suppress(*crowd(0, 1), method="gaussian", iou=0.5, threshold=0, limit=300)
    assert kept.shape == final.shape == (0,)


def test_equal_scores_and_boxes_without_area():
    boxes = np.repeat(np.arange(100.0)[:, None], 4, axis=1)
    scores, labels = np.full(100, 0.5), np.zeros(100, int)
    kept, final = suppress(
        boxes, scores, labels, method="gaussian", iou=0.5, threshold=0, limit=300
    )
    assert sorted(kept) == list(range(100))
    assert (final == 0.5).all()
