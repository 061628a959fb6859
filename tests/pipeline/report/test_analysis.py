from collections import Counter

import numpy as np
import pytest

from scnet.evaluation.evaluate import THRESHOLDS, sweep
from scnet.evaluation.mistakes import MATRIX_CLASSES, matrix


def test_sweep_counts_the_boxes_at_or_over_each_threshold():
    curves = sweep(np.array([0.205, 0.805, 0.505]), np.array([True, True, False]), 4, THRESHOLDS)
    assert len(curves["f1"]) == 81  # nothing is left above 0.8
    assert curves["precision"][[0, 30, 60]] == pytest.approx([2 / 3, 1 / 2, 1])
    assert curves["recall"][[0, 30, 60]] == pytest.approx([1 / 2, 1 / 4, 1 / 4])


def test_many_classes_are_pooled_and_no_count_is_lost():
    classes = tuple(f"class {label}" for label in range(80))
    pairs = Counter({(label, label): 5 for label in range(80)})
    pairs.update({(70, 71): 9, (None, 70): 2, (79, None): 4})
    found = matrix(pairs, classes)
    assert len(found.names) == MATRIX_CLASSES + 2
    assert found.counts.sum() == pairs.total()
    at = found.names.index
    assert found.counts[at("class 70"), at("class 71")] == 9
    assert found.counts[at("(background)"), at("class 70")] == 2
    assert found.counts[at("class 79"), at("(background)")] == 4
