"""Whether a mirror image changes an object's class, as it does for left and right arrows.

Each object's nearest neighbour in another image is looked up twice, as it is and mirrored. If
mirroring sends a class's objects to other classes far more often than it brings them back, then
training on mirror images would teach wrong labels.
"""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from scnet.data.images import Pixels
from scnet.data.letterbox import size_of
from scnet.data.shards import Dataset

_IMAGES, _OBJECTS_A_CLASS, _READ_SIZE = 160, 100, 320
_SIDE, _CELL, _BINS = 24, 6, 8  # of the histograms of oriented gradients that describe an object
_AS_ALIKE = 0.1
_LEAST_SHARE, _LEAST_DEVIATIONS = 0.25, 3.0  # of a class's net losses, to count as a change


def mirroring_keeps_classes(dataset: Dataset, tile: int | None = None) -> bool:
    """Judged on a sample of the training images. Large ones are read at the scale of a `tile`."""
    return len(dataset.classes) < 2 or _judge(dataset.path, dataset.fingerprint, tile)


@lru_cache(maxsize=8)
def _judge(path: Path, fingerprint: str, tile: int | None) -> bool:
    crops, labels, images = _sample(Dataset(path), tile)
    if not len(crops):
        return True
    plain, mirrored = _describe(crops), _describe(crops[:, :, ::-1])

    def nearest(queries: NDArray[np.float32]) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
        likeness = np.where(images[:, None] == images, -1, queries @ plain.T)
        return labels[likeness.argmax(1)] == labels, likeness.max(1)

    (before, plain_likeness), (after, mirrored_likeness) = nearest(plain), nearest(mirrored)
    # A mirror image that is like nothing in the data cannot be confused with a real object.
    after = np.where(abs(plain_likeness - mirrored_likeness) < _AS_ALIKE, after, before)
    lost, gained = (np.bincount(labels, changed) for changed in (before & ~after, after & ~before))
    large = lost - gained > _LEAST_SHARE * np.bincount(labels)
    net, changes = (lost - gained)[large].sum(), (lost + gained)[large].sum()
    # McNemar's test. Picking the worst of many classes calls for more evidence.
    needed = _LEAST_DEVIATIONS + 0.5 * np.sqrt(large.sum())
    return not net > needed * np.sqrt(changes)


def _sample(
    dataset: Dataset, tile: int | None
) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.int64]]:
    """Grey crops (K, side, side) of objects, their classes, and the images that they are from."""
    split, found = dataset.split("train"), []
    counts = np.zeros(len(dataset.classes), int)
    read = 0
    for index in np.random.default_rng(0).permutation(len(split))[: 50 * _IMAGES].tolist():
        if dataset.kind == "detection":
            boxes, labels, crowd = split.objects(index)
            boxes, labels = boxes[~crowd], labels[~crowd]
        else:
            boxes, labels = np.array([[0, 0, *split.sizes[index]]]), split.labels[index, None]
        if (counts[labels] >= _OBJECTS_A_CLASS).all():
            continue
        across = max(int(split.sizes[index].max()) // tile, 1) if tile else 1
        image = split.image(index, across * _READ_SIZE)
        boxes = boxes * np.tile(size_of(image) / split.sizes[index], 2)
        for box, label in zip(boxes, labels, strict=True):
            if counts[label] < _OBJECTS_A_CLASS:
                counts[label] += 1
                found.append((_crop(image, box), label, index))
        if (read := read + 1) == _IMAGES:
            break
    crops, classes, images = map(np.array, zip(*found, strict=True) if found else ((), (), ()))
    return crops, classes, images


def _crop(image: Pixels, box: NDArray[np.float64]) -> NDArray[np.float32]:
    left, top = np.minimum(box[:2], np.subtract(size_of(image), 1)).astype(int)
    right, bottom = np.maximum(np.ceil(box[2:]).astype(int), (left + 1, top + 1))
    crop = cv2.resize(image[top:bottom, left:right], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return crop.mean(2, dtype=np.float32)


def _describe(crops: NDArray[np.float32]) -> NDArray[np.float32]:
    """(K, D) unit vectors: histograms of oriented gradients."""
    down, across = np.gradient(crops, axis=(1, 2))
    angles = 2 * np.pi * np.arange(_BINS, dtype=np.float32) / _BINS
    votes = np.cos(np.arctan2(down, across)[..., None] - angles).clip(min=0) ** 4
    cells = (_SIDE // _CELL, _CELL)
    strength = np.hypot(down, across)[..., None] * votes
    histograms = np.sqrt(strength.reshape(-1, *cells, *cells, _BINS).sum((2, 4))).reshape(
        len(crops), -1
    )
    histograms -= histograms.mean(1, keepdims=True)
    return histograms / (np.linalg.norm(histograms, axis=1, keepdims=True) + 1e-6)
