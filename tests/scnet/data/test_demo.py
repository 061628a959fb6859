import numpy as np
import pytest

from scnet.data.demo import CLASSES, write_demo


@pytest.mark.parametrize("kind", ["detection", "classification"])
def test_a_demo_set_is_clean_and_follows_its_seed(new_source, kind):
    def prepared(seed):
        source = new_source()
        write_demo(source.root, kind=kind, train=18, val=6, size=64, seed=seed)
        return source.prepare()

    first = prepared(0)
    assert (first.dataset.kind, first.dataset.classes, first.repairs) == (kind, CLASSES, {})
    assert [len(first.dataset.split(name)) for name in first.dataset.splits] == [18, 6]
    assert prepared(0).dataset.fingerprint == first.dataset.fingerprint
    assert prepared(1).dataset.fingerprint != first.dataset.fingerprint


def test_boxes_touch_their_bright_shapes_on_every_side(source):
    write_demo(source.root, kind="detection", train=8, val=1, size=256)
    train = source.prepare().dataset.split("train")
    for index in range(len(train)):
        bright = train.image(index).max(axis=2) > 140
        for x1, y1, x2, y2 in np.rint(train.objects(index).boxes).astype(int):
            inside = bright[y1:y2, x1:x2]
            assert all(e.any() for e in (inside[:3], inside[-3:], inside[:, :3], inside[:, -3:]))
