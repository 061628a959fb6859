import numpy as np
import pytest


@pytest.fixture
def crowd():
    """Makes candidates in clusters, as a network proposes them."""

    def make(count, classes):
        random = np.random.default_rng(count + classes)
        objects = random.uniform(50, 400, (count // 8 + 1, 2))
        centres = objects[random.integers(len(objects), size=count)]
        centres = centres + random.normal(0, 8, (count, 2))
        halves = random.uniform(20, 45, (count, 2))
        boxes = np.hstack([centres - halves, centres + halves]).astype(np.float32)
        scores = random.uniform(0.01, 1, count).astype(np.float32)
        return boxes, scores, random.integers(classes, size=count)

    return make
