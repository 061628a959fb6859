"""Detection in a large image, a tile at a time. Boxes that meet at a seam are joined."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched

import numpy as np

from scnet.data.letterbox import PAD, Size, padded, resize, size_of
from scnet.data.tiling import Span, lengths_of, level_range, spans
from scnet.inference.detections import Detections
from scnet.inference.runtime import Runtime
from scnet.model.card import ModelCard

# In the network's pixels:
_WINDOW = 640  # a convolutional network takes this much at once, so that less of it is overlap
_SHRINK = (0, 128, 256)  # few choices, since a runtime compiles and keeps each shape
_OVERLAP = 64
_NEAR = 8  # a box this near a tile's edge may be cut, and this near a seam belongs to both sides

_PIECE_SCORE = 0.1  # the other piece of a cut object may score below the threshold
_SAME_IOU = 0.5

# Inside this module a set of boxes is one array, (K, 6): x1, y1, x2, y2, score, label.
Rows = np.ndarray
Select = Callable[[float, np.ndarray, np.ndarray, np.ndarray], Detections]


def detect_in_tiles(
    runtime: Runtime, card: ModelCard, select: Select, pixels: np.ndarray, threshold: float
) -> Detections:
    """The objects of an RGB image. Memory beyond the image is that of one batch of tiles.

    `select` does the threshold and NMS of one tile's proposals.
    """
    found, lenient = np.empty((0, 6), np.float32), partial(select, min(threshold, _PIECE_SCORE))
    for level, tile in enumerate(card.tiles):
        rows = _scan(runtime, card, lenient, pixels, tile / card.size)
        (low, high), lengths = level_range(card.tiles, level), lengths_of(rows[:, :4])
        rows = rows[(rows[:, 4] > threshold) & (low <= lengths) & (lengths <= high)]
        either = lengths_of(found[:, :4]) > _SAME_IOU * low
        found = np.concatenate([found[~either], _without_doubles(found[either], rows)])
    found = found[np.argsort(-found[:, 4], kind="stable")]
    return Detections(found[:, :4].copy(), found[:, 4].copy(), found[:, 5].astype(np.int64))


def _grid(card: ModelCard, size: Size, step: float) -> tuple[list[Span], list[Span]]:
    """The tiles' columns and rows. `step` is the pixels of the image in one of the network's."""
    # An encoder's attention spans its whole input, so that keeps the size it trained at.
    window = card.size if card.spec.encoder else max(card.size, _WINDOW)
    overlap = int(min(_OVERLAP, window / 4) * step)
    sides = [window] if card.spec.encoder else [window - less for less in _SHRINK]

    def along(length: int) -> list[Span]:
        """The fewest tiles, and of those the smallest."""
        choices = (spans(length, max(int(side * step), 2), overlap) for side in sides)
        return min(choices, key=lambda own: (len(own), own[0][1]))

    return along(size[0]), along(size[1])


def _scan(
    runtime: Runtime, card: ModelCard, select: Callable[..., Detections], pixels: np.ndarray,
    step: float,
) -> Rows:  # fmt: skip
    """One level's boxes. Tiles are joined into rows, and then the rows into the image."""
    columns, rows = _grid(card, size_of(pixels), step)

    def row_of_tiles(top: int, bottom: int) -> Rows:
        tiles = _tiles(runtime, select, pixels[top:bottom], columns, step)
        found = _join_all(tiles, columns, 0, _NEAR * step)
        found[:, 1:4:2] += top
        return found

    return _join_all((row_of_tiles(*row) for row in rows), rows, 1, _NEAR * step)


def _tiles(
    runtime: Runtime, select: Callable[..., Detections], band: np.ndarray, columns: list[Span],
    step: float,
) -> Iterator[Rows]:  # fmt: skip
    """The boxes of each tile of a horizontal band, in the band's pixels."""
    extent = columns[0][1], len(band)
    width, height = (max(1, round(length / step)) for length in extent)
    gain = np.tile(np.divide(extent, (width, height)), 2)
    for batch in batched(columns, runtime.batch, strict=False):
        inputs = runtime.input_buffer((len(batch), *padded((width, height))[::-1], 3))
        inputs[:, height:] = inputs[:, :, width:] = PAD
        for (left, right), own in zip(batch, inputs, strict=True):
            resize(band[:, left:right], (width, height), own[:height, :width])
        for (left, _), *proposals in zip(batch, *runtime.forward(inputs), strict=True):
            boxes, scores, labels = select(*proposals)
            boxes = (boxes * gain).clip(0, extent * 2) + np.array([left, 0, left, 0])
            rows = np.column_stack([boxes, scores, labels]).astype(np.float32)
            yield rows[(rows[:, 2:4] > rows[:, :2]).all(axis=1)]  # drops boxes in the padding


def _join_all(parts: Iterator[Rows], places: list[Span], axis: int, near: float) -> Rows:
    """Only the boxes that reach the next seam are compared, so the work is linear in the area."""
    settled, open_ = [], next(parts)
    for part, (_, end), (start, _) in zip(parts, places, places[1:], strict=False):
        reaches = open_[:, axis + 2] > start
        settled.append(open_[~reaches])
        open_ = join(open_[reaches], part, axis, (start, end), near)
    return np.concatenate([*settled, open_])


def join(first: Rows, second: Rows, axis: int, shared: Span, near: float) -> Rows:
    """The boxes of two tiles that follow each other along `axis`, and both show `shared`.

    A box belongs to the tile on whose side of the seam its middle lies. If that tile's edge cuts
    it, it is completed with the other tile's box of the same object.
    """
    start, end = shared
    beyond, second = second[second[:, axis] >= end], second[second[:, axis] < end]
    # Twice the distance of each box's middle from the seam.
    before, after = (own[:, axis] + own[:, axis + 2] - start - end for own in (first, second))
    ours, theirs = first[before < 2 * near], second[after > -2 * near]
    _complete(ours, ours[:, axis + 2] > end - near, second, axis, shared)
    _complete(theirs, theirs[:, axis] < start + near, first, axis, shared)
    return np.concatenate([_without_doubles(ours, theirs), beyond])


def _complete(rows: Rows, cut: np.ndarray, others: Rows, axis: int, shared: Span) -> None:
    """Extends each `cut` box over the box of `others` that agrees with it where both tiles see."""
    if not (cut.any() and len(others)):
        return
    pieces, seen = rows[cut], others.copy()
    for own in (pieces, seen):
        own[:, axis : axis + 3 : 2] = own[:, axis : axis + 3 : 2].clip(*shared)
    overlaps = _overlaps(pieces, seen)
    merit = np.where(overlaps > _SAME_IOU, overlaps * others[:, 4], 0)
    matched = merit.max(axis=1) > 0
    index, partners = np.flatnonzero(cut)[matched], others[merit.argmax(axis=1)[matched]]
    rows[index, :2] = np.minimum(rows[index, :2], partners[:, :2])
    rows[index, 2:4] = np.maximum(rows[index, 2:4], partners[:, 2:4])


def _without_doubles(first: Rows, second: Rows) -> Rows:
    """Both sets, less each box that a better one of the other set repeats."""
    same = _overlaps(first, second) > _SAME_IOU
    wins = first[:, 4, None] >= second[:, 4]
    return np.concatenate([first[~(same & ~wins).any(axis=1)], second[~(same & wins).any(axis=0)]])


def _overlaps(first: Rows, second: Rows) -> np.ndarray:
    """(K, L) IoU, and 0 between classes."""
    a, b = first.T[:, :, None], second.T[:, None]
    width = (np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])).clip(0)
    shared = width * (np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])).clip(0)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return (a[5] == b[5]) * shared / (areas - shared + 1e-9)
