"""Where the tiles of a large image lie, and which objects each size of tile answers for.

A model for small objects in large images has one or more tile sides, in the image's own pixels and
smallest first. A tile is what the network sees at `size`. Each further side is a coarser level, for
objects that are too long for the level before.
"""

import math
from collections.abc import Sequence

import numpy as np

from scnet.data.letterbox import Size

LEVEL_FACTOR = 4  # of one level's side to the one before
LONGEST_SHARE = 0.6  # of a tile's side: a longer object belongs to the next level, if there is one
OVERLAP = 0.1  # of a tile's side: the least that its neighbour in a grid shares with it
_MARGIN = 1.25  # objects this near the limit belong to both levels

Span = tuple[int, int]  # start, end


def spans(length: int, side: int, overlap: int) -> list[Span]:
    """The fewest spans of `side` that cover `length`, evenly spread, with `overlap` or more."""
    if length <= side:
        return [(0, length)]
    count = math.ceil((length - overlap) / (side - overlap))
    starts = (round(place * (length - side) / (count - 1)) for place in range(count))
    return [(start, start + side) for start in starts]


def lengths_of(boxes: np.ndarray) -> np.ndarray:
    """(K,) the longer side of each xyxy box."""
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def level_range(tiles: Sequence[int], level: int) -> tuple[float, float]:
    """The shortest and the longest object that a level answers for, in the image's pixels."""
    low = LONGEST_SHARE * tiles[level - 1] / _MARGIN if level else 0
    high = LONGEST_SHARE * tiles[level] * _MARGIN if level + 1 < len(tiles) else math.inf
    return low, high


def tile_count(sizes: np.ndarray, tiles: Sequence[int]) -> int:
    """About how many tiles cover images of these (N, 2) sizes. With no tiles, each image is one."""
    covered = (sizes.prod(axis=1).sum() / ((1 - OVERLAP) * side) ** 2 for side in tiles)
    return math.ceil(sum(covered)) if tiles else len(sizes)


def typical_size(sizes: np.ndarray) -> Size:
    """The width and height of the image with the median area."""
    width, height = sizes[np.argsort(sizes.prod(axis=1), kind="stable")[len(sizes) // 2]].tolist()
    return width, height
