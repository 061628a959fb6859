"""A split of large images, seen as a split of tiles. The loader draws from it as from any other."""

import math
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from scnet.data.disk_cache import DiskCache
from scnet.data.images import Pixels
from scnet.data.letterbox import PAD, Size, resize, size_of
from scnet.data.shards import ImageLabels, Split
from scnet.data.tiling import OVERLAP, lengths_of, level_range, spans
from scnet.files import digest

DISK_LIMIT = 20 << 30  # or half of the free disk, if that is less
BACKGROUND = 1 / 3  # the most tiles without objects, for each tile with some
_JITTER = 1 / 8  # of a tile's side: how far from the middle its objects may lie
_STORED_SIDE = 640  # runs at this size or less share their files
_TOO_SMALL = 1 / 64  # of a coarser tile's side: a shorter object cannot be made out there
_JPEG = (
    cv2.IMWRITE_JPEG_QUALITY, 97,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)  # fmt: skip


class TiledSplit:
    """The tiles that hold objects, and some that hold none. They depend only on the data.

    Decoding a large image takes as long as many samples, so all its tiles are cut at once and kept
    on disk. A tile's pixels are the same whether it was kept or not.
    """

    def __init__(
        self, split: Split, tiles: tuple[int, ...], size: int = _STORED_SIDE,
        min_visible: float = 0.3,
    ) -> None:  # fmt: skip
        """An object of which a tile shows less than `min_visible` is ignored in that tile."""
        self.whole, self.root, self.tiles, self.min_visible = split, split.root, tiles, min_visible
        self.places = choose_places(split, tiles)  # (N, 6): image, level, x1, y1, x2, y2
        self.sizes = self.places[:, 4:] - self.places[:, 2:4]
        self._side = max(size, _STORED_SIDE)
        self._disk = DiskCache("tiles", DISK_LIMIT, "large images are decoded for each sample")

    def __len__(self) -> int:
        return len(self.places)

    def objects(self, index: int) -> ImageLabels:
        """In the tile's pixels. Objects that belong to a coarser level count as background."""
        image, level, *corners = self.places[index].tolist()
        boxes, labels, crowd = self.whole.objects(image)
        boxes -= np.tile(corners[:2], 2).astype(np.float32)
        shown = boxes.clip(0, np.tile(self.sizes[index], 2)).astype(np.float32)
        visible, whole = ((own[:, 2:] - own[:, :2]).prod(axis=1) for own in (shown, boxes))
        lengths = lengths_of(boxes)
        kept = (visible > 0) & (crowd | (lengths <= level_range(self.tiles, level)[1]))
        ignored = crowd | (visible < self.min_visible * whole)
        if level:
            ignored |= lengths < _TOO_SMALL * self.tiles[level]
        return ImageLabels(shown[kept], labels[kept], ignored[kept])

    def image(self, index: int, longest: int | None = None) -> Pixels:
        """RGB (H, W, 3), which may be smaller than `sizes` says."""
        with suppress(OSError, cv2.error):  # absent, or cut short by a power failure
            data = (path := self._path(index)).read_bytes()
            if data.endswith(b"\xff\xd9"):
                self._disk.mark_used(path)
                return _decoded(data)
        image = self.places[index, 0]
        pixels = self._whole_image(image)
        wanted = self._cut(pixels, index)
        for other in range(*np.searchsorted(self.places[:, 0], [image, image + 1])):
            if not self._disk.full:
                self._disk.keep(self._path(other), self._cut(pixels, other))
        return _decoded(wanted)

    def _whole_image(self, image: int) -> Pixels:
        longest = self.whole.sizes[image].max() * self._side / self.tiles[0]
        return self.whole.image(image, math.ceil(longest))

    def _cut(self, pixels: Pixels, index: int) -> bytes:
        """A tile as a JPEG file. `pixels` is its whole image, perhaps reduced."""
        image, level, *corners = self.places[index].tolist()
        gain = np.tile(np.divide(size_of(pixels), self.whole.sizes[image]), 2)
        left, top, right, bottom = (corners * gain).round().astype(int).tolist()
        inside = pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
        scale = min(self._side / self.tiles[level], 1)
        tile = np.full((*_rounded(self.sizes[index] * scale)[::-1], 3), PAD, np.uint8)
        extent = np.minimum(self.sizes[index], self.whole.sizes[image])
        width, height = _rounded(extent * scale)
        resize(inside, (width, height), tile[:height, :width])
        return cv2.imencode(".jpg", cv2.cvtColor(tile, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()

    def _path(self, index: int) -> Path:
        image, level, *corners = self.places[index].tolist()
        source = int(self.whole.identities[image]), self.whole.pixel_range
        name = digest(source, corners, self.tiles[0], self.tiles[level], self._side)
        return self._disk.root / name[:2] / f"{name}.jpg"


def choose_places(split: Split, tiles: tuple[int, ...]) -> np.ndarray:
    """(N, 6) rows of image, level and xyxy corners, in the order of the images.

    Each image is divided by a grid. A cell with objects gives a tile around them, so that a rare
    object is in most of the samples that are cropped from its tile. With no boxes in the whole
    split, every cell gives a tile.
    """
    rng, places = np.random.default_rng(0), []
    for level, side in enumerate(tiles):
        low, high = level_range(tiles, level)
        rows, filled = [], []
        for image, size in enumerate(split.sizes):
            boxes, _, crowd = split.objects(image)
            boxes = boxes[~crowd & (low <= lengths_of(boxes)) & (lengths_of(boxes) <= high)]
            corners, occupied = _cells(size, side, boxes, rng)
            rows.append(np.column_stack([np.tile([image, level], (len(corners), 1)), corners]))
            filled.append(occupied)
        cells, full = np.concatenate(rows), np.concatenate(filled)
        wanted = math.ceil(BACKGROUND * full.sum()) if not split.crowd.all() else len(cells)
        places += [cells[full], rng.permutation(cells[~full])[:wanted]]
    every = np.concatenate(places)
    return every[np.lexsort(every.T[::-1])]


def _cells(
    size: np.ndarray, side: int, boxes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The xyxy tile (C, 4) of each cell of an image's grid, and whether the cell has any boxes."""
    extent = np.minimum(size, side)
    extent[extent.argmax()] = side  # a small image is padded, so that its scale stays
    overlap = round(OVERLAP * side)
    lines = [np.array(spans(length, side, overlap))[:, 0] for length in size.tolist()]
    starts = np.stack(np.meshgrid(*lines), axis=2).reshape(-1, 2)
    wanted = (boxes[:, :2] + boxes[:, 2:] - extent) / 2
    column, row = (abs(wanted[:, axis, None] - lines[axis]).argmin(axis=1) for axis in (0, 1))
    occupied, cell = np.unique(row * len(lines[0]) + column, return_inverse=True)
    low, high = np.full((len(occupied), 2), np.inf), np.zeros((len(occupied), 2))
    np.minimum.at(low, cell, boxes[:, :2])
    np.maximum.at(high, cell, boxes[:, 2:])
    slack = ((side - (high - low)) / 2).clip(0, _JITTER * side)
    around = (low + high - side) / 2 + rng.uniform(-slack, slack)
    starts[occupied] = around.round().clip(0, np.maximum(size - side, 0))
    return np.hstack([starts, starts + extent]), np.isin(np.arange(len(starts)), occupied)


def _rounded(size: np.ndarray) -> Size:
    width, height = np.maximum(size.round(), 1).astype(int).tolist()
    return width, height


def _decoded(data: bytes) -> Pixels:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise OSError("The tile is damaged.")
    return np.asarray(pixels, np.uint8)
