"""Group images that are nearly the same: frames of one clip, or resized and recompressed copies.

Two images are near copies if the gradients of their 8x8 thumbnails correlate. Gradients ignore
brightness and contrast, and unlike the pixels themselves they rarely correlate by chance.
"""

from collections.abc import Hashable, Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from scnet.data.images import Pixels

Indices = NDArray[np.int64]

THUMBNAIL_SHAPE = (8, 8, 3)
DOMINANT_SHARE = 0.4  # a group with more of the images than this cannot stay on one side

_CORRELATION = 0.82  # a shift by 2% of the width gives about 0.9, and unrelated photos about 0
_NOISE = 1.5  # grey levels by which compression or sensor noise may change a thumbnail's cell
_FEWEST_FRAMES = 10  # that show a fixed camera's background
_UNIT = 127  # the length of a descriptor. Whole numbers give the same sums on every machine.
_BLOCK, _ROUNDS = 512, 8


def thumbnail(pixels: Pixels) -> Pixels:
    small = cv2.resize(pixels, THUMBNAIL_SHAPE[:2], interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


class Groups:
    """Disjoint sets of the numbers from 0 to `count`, joined many pairs at a time."""

    def __init__(self, count: int) -> None:
        self._parent = np.arange(count)

    def join(self, first: Indices, second: Indices) -> None:
        while len(first):
            first, second = self._roots(first), self._roots(second)
            apart = first != second
            first, second = np.minimum(first, second)[apart], np.maximum(first, second)[apart]
            np.minimum.at(self._parent, second, first)

    def join_equal(self, keys: Sequence[Hashable]) -> None:
        """Join the numbers whose keys are equal. A key of None joins nothing."""
        seen: dict[Hashable, int] = {}
        firsts = [i if key is None else seen.setdefault(key, i) for i, key in enumerate(keys)]
        self.join(np.arange(len(keys)), np.array(firsts, np.int64))

    def labels(self) -> Indices:
        """For each number, the lowest one in its set."""
        return self._roots(np.arange(len(self._parent)))

    def _roots(self, members: Indices) -> Indices:
        roots = self._parent[members]
        while ((above := self._parent[roots]) != roots).any():
            self._parent[roots] = roots = self._parent[above]
        self._parent[members] = roots
        return roots


def group_near_copies(thumbnails: Pixels, *keys: Sequence[Hashable]) -> Indices:
    """(N,) a group number for each image. Images that share one of the `keys` share a group too.

    All frames of a fixed camera look alike. Where such a scene dominates the dataset, its frames
    are compared again without their common background, so that only the objects count.
    """
    scenes, groups = Groups(len(thumbnails)), Groups(len(thumbnails))
    for first, second in _similar_pairs(_descriptors(thumbnails)):
        scenes.join(first, second)
    labels = scenes.labels()
    for frames in dominant_groups(labels):
        if len(frames) >= _FEWEST_FRAMES:
            labels[frames] = frames[_by_foreground(thumbnails[frames])]
    groups.join(np.arange(len(labels)), labels)
    for key in keys:
        groups.join_equal(key)
    return groups.labels()


def dominant_groups(labels: Indices) -> list[Indices]:
    """The members of each group that holds more than DOMINANT_SHARE of the images."""
    large = np.flatnonzero(np.bincount(labels) > DOMINANT_SHARE * len(labels))
    return [np.flatnonzero(labels == label) for label in large]


def original_of(name: str) -> str | None:
    """Roboflow names its augmented copies ORIGINAL.rf.HASH."""
    return name.rpartition(".rf.")[0] or None


def near_frames(frames: Pixels) -> Iterator[tuple[Indices, Indices]]:
    """The pairs of near copies among the thumbnails of one scene, a batch at a time."""
    background = np.median(frames, axis=0) if len(frames) >= _FEWEST_FRAMES else np.zeros(1)
    return _similar_pairs(_descriptors(frames, background.astype(np.float32)))


def _by_foreground(frames: Pixels) -> Indices:
    groups = Groups(len(frames))
    for first, second in near_frames(frames):
        groups.join(first, second)
    return groups.labels()


def _descriptors(thumbnails: Pixels, background: NDArray[np.float32] | int = 0) -> NDArray[np.int8]:
    """(N, D) gradients, scaled to the length _UNIT. A flat image has none, and matches nothing.

    Both directions get the same weight, or else any two photos of a horizon would match.
    """
    batches = []
    for start in range(0, len(thumbnails), _BLOCK):
        cells = thumbnails[start : start + _BLOCK].astype(np.float32) - background
        cells = np.where(np.abs(cells) > _NOISE, cells, 0)
        slopes = np.stack([np.diff(cells, axis=axis).reshape(len(cells), -1) for axis in (1, 2)], 1)
        lengths = np.linalg.norm(slopes, axis=2, keepdims=True).clip(1)
        scaled = np.rint(slopes * (_UNIT / 2**0.5 / lengths))
        batches.append(scaled.reshape(len(cells), -1).astype(np.int8))
    return np.concatenate(batches)


def _similar_pairs(descriptors: NDArray[np.int8]) -> Iterator[tuple[Indices, Indices]]:
    for rows, columns in _blocks_to_compare(descriptors):
        left = descriptors[rows].astype(np.float32)
        right = left if columns is rows else descriptors[columns].astype(np.float32)
        close = np.flatnonzero(left @ right.T >= _CORRELATION * _UNIT**2)
        yield rows[close // len(columns)], columns[close % len(columns)]


def _blocks_to_compare(descriptors: NDArray[np.int8]) -> Iterator[tuple[Indices, Indices]]:
    """All pairs of a small set. In a large one, only likely pairs, so that the time stays linear.

    Each round sorts the images by the signs of random projections, which near copies mostly share
    (locality-sensitive hashing), and compares the images within each block of that order.
    """
    count, width = descriptors.shape
    starts = range(0, count, _BLOCK)
    if count <= 2 * _BLOCK * _ROUNDS:
        blocks = [np.arange(start, min(start + _BLOCK, count)) for start in starts]
        yield from ((rows, columns) for at, rows in enumerate(blocks) for columns in blocks[at:])
        return
    planes = np.random.RandomState(0).choice([-1, 1], (width, 32 * _ROUNDS)).astype(np.float32)
    codes = np.concatenate(
        [np.packbits(descriptors[at : at + _BLOCK] @ planes > 0, axis=1) for at in starts]
    )
    for code in codes.view(">u4").T:
        order = np.argsort(code, kind="stable")
        for start in starts:
            block = order[start : start + _BLOCK]
            yield block, block
