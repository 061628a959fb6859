"""The settings of a run that follow from the data, where the recipe leaves them open."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scnet.data.mirroring import mirroring_keeps_classes
from scnet.data.shards import Dataset, Split
from scnet.data.tiled_split import TiledSplit
from scnet.data.tiling import LEVEL_FACTOR, lengths_of, level_range
from scnet.training.recipe import Recipe

SIZES = (256, 640)
WINDOWS = (0.5, 1)
_SMALLEST_WINDOW = 224  # px; in a smaller one, nearly every cell of the coarse levels sees an edge
_WHOLE_CLASS = 20  # objects; a class with fewer has less say in the size
CLASSIFIER_SIZE = 160
LARGEST_BATCH = 64
MIN_EPOCHS, MIN_SAMPLES = 100, 40_000

# Tiles are used if a quarter of the objects would be smaller than this in the whole image, at the
# largest default size. That is just over the network's finest stride.
_SMALLEST_OBJECT = 10
_LARGE_IMAGE = 1000  # px; a smaller one has little more to show
_OBJECTS_A_TILE, _SMALLEST_TILE = 25, 320  # a tile's side, in small objects and in pixels
_ENLARGED_TO, _MOST_ENLARGED = 16, 2  # a tile is enlarged only for objects under this size
_LONG_SHARE, _FEWEST_LONG = 0.1, 3  # of a class's objects: so many call for a coarser level


@dataclass(frozen=True)
class RunSize:
    size: int
    batch: int
    steps: int | None  # None for a run limited by minutes
    tiles: tuple[int, ...] = ()
    images: int = 0  # the samples of an epoch: images, or tiles of them


def run_size_of(recipe: Recipe, dataset: Dataset) -> RunSize:
    train, tiles = dataset.split("train"), tiles_of(recipe, dataset)
    detects = dataset.kind == "detection"
    size = recipe.size or (_size_for(train, recipe, tiles) if detects else CLASSIFIER_SIZE)
    images = len(TiledSplit(train, tiles) if tiles else train)
    batch = recipe.batch or max(_batch_for(images), recipe.least_batch) * (1 if detects else 4)
    epochs = recipe.epochs or max(MIN_EPOCHS, MIN_SAMPLES / images)
    steps = None if recipe.minutes else math.ceil(epochs * images / batch)
    return RunSize(size, batch, steps, tiles, images)


def decide_augmentation(recipe: Recipe, dataset: Dataset) -> Recipe:
    """`recipe` with a value for `flip` and `window`, and for `tiles` if the data needs them."""
    tiles = tiles_of(recipe, dataset)
    flip = mirroring_keeps_classes(dataset, *tiles[:1]) if recipe.flip is None else recipe.flip
    window = recipe.window or _window_for(
        dataset.split("train"), tiles, run_size_of(recipe, dataset).size
    )
    return replace(recipe, flip=flip, window=window, tiles=tiles or recipe.tiles)


def tiles_of(recipe: Recipe, dataset: Dataset) -> tuple[int, ...]:
    """The sides of a run's tiles. There are none unless the images are too large for their objects.

    Up to half again the largest default, `size` does not change them: it sets their resolution.
    """
    if dataset.kind != "detection":
        return ()
    if recipe.tiles is not None:
        return recipe.tiles
    split = dataset.split("train")
    own_size = recipe.size if recipe.size and recipe.size > 1.5 * SIZES[1] else 0
    if split.crowd.all() or np.median(split.sizes.max(axis=1)) < _LARGE_IMAGE:
        return ()
    relative = _small(split, _frames(split, ()))
    if relative * max(own_size, SIZES[1]) >= _SMALLEST_OBJECT:
        return ()
    tiles = [max(round(_OBJECTS_A_TILE * _small(split, 1)), _SMALLEST_TILE, own_size)]
    if tiles[0] >= (longest := int(split.sizes.max())):
        return ()
    lengths, labels = lengths_of(split.boxes)[~split.crowd], split.labels[~split.crowd]
    while tiles[-1] < longest:
        more = [*tiles, min(LEVEL_FACTOR * tiles[-1], longest)]
        long = np.bincount(labels, lengths > level_range(more, len(tiles) - 1)[1])
        if (long < np.maximum(_LONG_SHARE * np.bincount(labels), _FEWEST_LONG)).all():
            break
        tiles = more
    return tuple(tiles)


def _small(split: Split, frames: np.ndarray | float) -> float:
    """The size, relative to `frames`, that three quarters of the objects reach."""
    sizes = np.sqrt((split.boxes[:, 2:] - split.boxes[:, :2]).prod(axis=1)) / frames
    return float(np.quantile(sizes[~split.crowd], 0.25))


def _frames(split: Split, tiles: tuple[int, ...]) -> np.ndarray:
    """For each object, the longest side of the image or the tile that it is learnt in."""
    if not tiles:
        return np.repeat(split.sizes.max(axis=1), np.diff(split.box_starts))
    limits = [level_range(tiles, level)[1] for level in range(len(tiles))]
    return np.take(tiles, np.searchsorted(limits, lengths_of(split.boxes)))


def _window_for(split: Split, tiles: tuple[int, ...], size: int) -> float:
    """1.5 times the 95th percentile of the objects' longest sides, relative to their images'."""
    if not len(split.boxes):
        return 1
    relative = lengths_of(split.boxes) / _frames(split, tiles)
    wanted = max(1.5 * np.quantile(relative, 0.95), _SMALLEST_WINDOW / size)
    return round(float(np.clip(wanted, *WINDOWS)), 2)


def _size_for(split: Split, recipe: Recipe, tiles: tuple[int, ...]) -> int:
    """The smallest size at which three quarters of the objects are `object_size` or more."""
    relative = np.sqrt((split.boxes[:, 2:] - split.boxes[:, :2]).prod(axis=1))
    relative /= _frames(split, tiles)
    small = np.quantile(relative, 0.25)
    if recipe.size_by_class:  # as AP counts them
        weights = 1 / np.maximum(np.bincount(split.labels), _WHOLE_CLASS)[split.labels]
        small = min(small, np.quantile(relative, 0.25, weights=weights, method="inverted_cdf"))
    wanted = recipe.object_size / small
    if tiles:  # enlarging shows nothing new, and a whole image has many tiles to pay for
        wanted = min(wanted, tiles[0] * np.clip(_ENLARGED_TO / _small(split, 1), 1, _MOST_ENLARGED))
    return int(np.clip(math.ceil(wanted / 32) * 32, *SIZES))


def _batch_for(images: int) -> int:
    """A power of two that grows with the square root of `images`: 8 for 1,000, and 64 for COCO."""
    return min(2 ** max(round(math.log2(math.sqrt(images) / 4)), 0), LARGEST_BATCH)
