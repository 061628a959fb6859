import sys
from types import ModuleType

import numpy as np
import torch

from scnet.data.augment import Augmentation
from scnet.data.cache import ImageCache
from scnet.data.letterbox import letterbox
from scnet.data.loader import BatchPlan, DetectionBatches, load_batches
from scnet.data.mixture import match_classes

HOW = Augmentation(flip=True, scale=0.5, crop=True, hue=0.1, admix=0.7, min_visible=0.3)


def batches_of(dataset, batch=7, seed=0):
    images, classes = ImageCache(dataset.split("train"), 64), dataset.classes
    return DetectionBatches(images, match_classes(classes, classes), batch=batch, seed=seed)


def joined(batches):
    images = torch.cat([batch.images for batch in batches])
    return images.tolist(), torch.cat([batch.objects[:, :5] for batch in batches]).tolist()


def test_a_step_is_the_same_however_it_is_split(shapes):
    whole = batches_of(shapes)[BatchPlan(5, (range(7),), 64, 1, HOW)]
    pieces = (range(3), range(3, 4), range(4, 7))
    apart = [batches_of(shapes)[BatchPlan(5, (piece,), 64, 1, HOW)][0] for piece in pieces]
    assert joined(whole) == joined(apart)
    assert joined(whole) != joined(
        batches_of(shapes, seed=1)[BatchPlan(5, (range(7),), 64, 1, HOW)]
    )


def test_loader_processes_make_the_same_batches(shapes, tmp_path, monkeypatch):
    script = ModuleType("__main__")
    script.__file__ = str(tmp_path / "train.py")
    (tmp_path / "train.py").write_text("raise SystemExit('The script was run again.')")
    monkeypatch.setitem(sys.modules, "__main__", script)
    plans = [BatchPlan(step, (range(3), range(3, 7)), 64, 1, HOW) for step in range(4)]
    here, forked = (
        [*map(joined, load_batches(batches_of(shapes), iter(plans), processes=n, pinned=False))]
        for n in (0, 2)
    )
    assert here == forked


def test_each_epoch_holds_every_image_once_in_a_new_order(shapes):
    batches, length = batches_of(shapes), len(shapes.split("train"))
    stream = [index for step in range(length) for index in batches.members(step)]
    first, second = stream[:length], stream[length : 2 * length]
    assert sorted(first) == sorted(second) == list(range(length))
    assert first != second


def test_the_cache_changes_no_pixel(shapes):
    split = shapes.split("train")
    kept, fresh = ImageCache(split, 64), ImageCache(split, 64, limit=0)
    assert all(np.array_equal(kept[index], fresh[index]) for index in [*range(len(split))] * 2)


def test_without_augmentation_training_sees_what_inference_does(shapes):
    batches = batches_of(shapes, batch=1)
    (batch,) = batches[BatchPlan(0, (range(1),), 64, 1, Augmentation())]
    expected = letterbox(shapes.split("train").image(batches.members(0)[0]), 64)
    assert np.array_equal(batch.images[0, : len(expected), : expected.shape[1]], expected)
