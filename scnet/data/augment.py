"""Augmentation (section 3.4). Each source pixel is resampled once, straight into the batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from scnet.data.admix import Rectangle, pinwheel
from scnet.data.images import Pixels
from scnet.data.letterbox import PAD

MIN_AREA = 8  # px², from the paper
AIMED_SHARE = 0.75  # of the crops from a tile, which are placed around one of its objects

Rows = NDArray[np.float32]  # (K, 6): x1, y1, x2, y2, class, and 1 for a region to ignore


@dataclass(frozen=True)
class Augmentation:
    """The recipe's settings of the same names, at one step's strength. The default does nothing."""

    flip: bool = False
    scale: float = 0.0
    stretch: float = 0.0
    crop: bool = False
    hue: float = 0.0
    saturation: float = 0.0
    value: float = 0.0
    rgb_shift: float = 0.0
    admix: float = 0.0
    min_visible: float = 0.0


class LabelledImage(NamedTuple):
    """An image, its objects in that image's pixels, and perhaps an encoder's features of it."""

    image: Pixels
    rows: Rows
    features: NDArray[np.float16] | None = None
    aimed: bool = False  # for a tile: unlike a photograph, it was not framed around its objects


class Placement(NamedTuple):
    """Where a source went in a sample: pixel = source pixel · gain + offset, inside an xyxy box."""

    gain_x: float
    gain_y: float
    offset_x: float
    offset_y: float
    left: int
    top: int
    right: int
    bottom: int


def draw_sample(
    canvas: Pixels, sources: Sequence[LabelledImage], zoom: float, how: Augmentation,
    rng: Generator, grid: int = 1,
) -> tuple[Rows, list[Placement]]:  # fmt: skip
    """Fill the square `canvas` from one source, or from five by Admix. Returns its objects.

    `zoom` is the scale of the sources before the random change. Cuts fall on multiples of `grid`.
    """
    side = len(canvas)
    tiles = pinwheel(side, rng, grid) if len(sources) > 1 else [(0, 0, side, side)]
    placed = [
        _place(canvas, tile, source, zoom, how, rng, grid)
        for tile, source in zip(tiles, sources, strict=True)
    ]
    recolour(canvas, how, rng)
    rows = np.concatenate([source.rows for source in sources])
    moves = np.repeat(np.array(placed, np.float32), [len(s.rows) for s in sources], axis=0)
    return _move_boxes(rows, moves, how.min_visible), placed


def _span(
    source: int, room: int, zoom: float, at: float, grid: int, aim: Sequence[float] = ()
) -> tuple[int, int, int, int]:
    """Along one axis: the start and length taken from the source, and those filled in the tile.

    What is taken holds as much as it can of `aim`, which is an object's two ends.
    """
    filled = min(room, max(1, round(source * zoom)))
    taken = min(source, max(1, round(filled / zoom)))
    if aim and taken < source:
        first, last = np.clip([aim[1] - taken, aim[0]], 0, source - taken).tolist()
        at = (first + at * (last - first)) / (source - taken)
    start, into = (grid * round(at * (spare // grid)) for spare in (source - taken, room - filled))
    return start, taken, into, filled


def _place(
    canvas: Pixels, tile: Rectangle, source: LabelledImage, zoom: float, how: Augmentation,
    rng: Generator, grid: int,
) -> Placement:  # fmt: skip
    """Scale, stretch, crop and flip `source` into `tile`."""
    (x, y, width, height), image = tile, source.image
    change, across, down, coin = rng.random(4).tolist()
    zoom *= (1 + how.scale) ** (2 * change - 1)
    wider = (1 + how.stretch) ** (rng.random() - 0.5) if how.stretch else 1
    if not how.crop:  # the whole image stays in view
        zoom = min(zoom, width / image.shape[1] / wider, height / image.shape[0] * wider)
        across = down = 0
    aim = _choose_object(source.rows, rng) if source.aimed else []
    left, taken_x, into_x, filled_x = _span(
        image.shape[1], width, zoom * wider, across, grid, aim[::2]
    )
    top, taken_y, into_y, filled_y = _span(
        image.shape[0], height, zoom / wider, down, grid, aim[1::2]
    )
    if (filled_x, filled_y) != (width, height):
        canvas[y : y + height, x : x + width] = PAD
    x, y = x + into_x, y + into_y
    target = canvas[y : y + filled_y, x : x + filled_x]
    cv2.resize(image[top : top + taken_y, left : left + taken_x], (filled_x, filled_y), target)
    gain_x, gain_y, origin_x = filled_x / taken_x, filled_y / taken_y, x
    if how.flip and coin < 0.5:
        cv2.flip(target, 1, target)
        gain_x, origin_x = -gain_x, x + filled_x
    offset_x, offset_y = origin_x - left * gain_x, y - top * gain_y
    return Placement(gain_x, gain_y, offset_x, offset_y, x, y, x + filled_x, y + filled_y)


def _choose_object(rows: Rows, rng: Generator) -> list[float]:
    """The box of a random object of a random class, or sometimes none."""
    rows = rows[rows[:, 5] == 0]
    if not len(rows) or rng.random() >= AIMED_SHARE:
        return []
    return rng.choice(rows[rows[:, 4] == rng.choice(np.unique(rows[:, 4]))])[:4].tolist()


def _move_boxes(rows: Rows, moves: NDArray[np.float32], min_visible: float) -> Rows:
    """Apply each row's placement (K, 8). A box that is mostly cut off is then ignored."""
    gain, offset, start, end = moves.reshape(-1, 4, 2).transpose(1, 0, 2)
    first, second = rows[:, :2] * gain + offset, rows[:, 2:4] * gain + offset
    low, high = np.minimum(first, second), np.maximum(first, second)
    whole = (high - low).prod(axis=1)
    low, high = np.maximum(low, start), np.minimum(high, end)
    area = np.maximum(high - low, 0).prod(axis=1)
    rows[:, :2], rows[:, 2:4] = low, high
    rows[area < min_visible * whole, 5] = 1
    return rows[area >= MIN_AREA]


_GREY = np.full((3, 3), 1 / 3)
_CHROMA = np.eye(3) - _GREY
_QUARTER_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def colour_matrix(hue: float, saturation: float, value: float, shift: Sequence[float]) -> NDArray:
    """(3, 4): turn about the grey axis by `hue` of a circle, scale chroma and all, and shift."""
    angle = 2 * math.pi * hue
    chroma = math.cos(angle) * _CHROMA + math.sin(angle) * _QUARTER_TURN
    return np.column_stack([value * (_GREY + saturation * chroma), shift])


def recolour(canvas: Pixels, how: Augmentation, rng: Generator) -> None:
    """Random hue, saturation, value and RGB shift, as one pass over the pixels."""
    hue, saturation, value, *shift = rng.uniform(-1, 1, 6).tolist()
    if how.hue or how.saturation or how.value or how.rgb_shift:
        matrix = colour_matrix(
            hue * how.hue,
            1 + saturation * how.saturation,
            1 + value * how.value,
            [255 * how.rgb_shift * channel for channel in shift],
        )
        cv2.transform(canvas, matrix, canvas)


def draw_crop(canvas: Pixels, image: Pixels, how: Augmentation, rng: Generator) -> None:
    """Fill `canvas` for a classifier: a square of `image`, the middle one if `how` does nothing."""
    height, width = image.shape[:2]
    shrink, across, down, coin = rng.random(4).tolist()
    if not how.crop:
        across = down = 0.5
    side = max(1, round(min(height, width) / (1 + how.scale) ** (2 * shrink)))
    left, top = round(across * (width - side)), round(down * (height - side))
    cv2.resize(image[top : top + side, left : left + side], canvas.shape[:2], canvas)
    if how.flip and coin < 0.5:
        cv2.flip(canvas, 1, canvas)
    recolour(canvas, how, rng)
