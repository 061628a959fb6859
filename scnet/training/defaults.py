"""The settings of a run that follow from the data, where the recipe leaves them open."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scnet.data.mirroring import mirroring_keeps_classes
from scnet.data.shards import Dataset, Split
from scnet.training.recipe import Recipe

SIZES = (256, 640)
WINDOWS = (0.5, 1)
CLASSIFIER_SIZE = 160
LARGEST_BATCH = 64
MIN_EPOCHS, MIN_SAMPLES = 100, 40_000


@dataclass(frozen=True)
class RunSize:
    size: int
    batch: int
    steps: int | None  # None for a run limited by minutes


def run_size_of(recipe: Recipe, dataset: Dataset) -> RunSize:
    train = dataset.split("train")
    detects = dataset.kind == "detection"
    size = recipe.size or (_size_for(train, recipe.object_size) if detects else CLASSIFIER_SIZE)
    batch = recipe.batch or max(_batch_for(len(train)), recipe.least_batch) * (1 if detects else 4)
    epochs = recipe.epochs or max(MIN_EPOCHS, MIN_SAMPLES / len(train))
    return RunSize(size, batch, None if recipe.minutes else math.ceil(epochs * len(train) / batch))


def decide_augmentation(recipe: Recipe, dataset: Dataset) -> Recipe:
    """`recipe` with a value for `flip` and `window`."""
    flip = mirroring_keeps_classes(dataset) if recipe.flip is None else recipe.flip
    return replace(recipe, flip=flip, window=recipe.window or _window_for(dataset.split("train")))


def _window_for(split: Split) -> float:
    """1.5 times the 95th percentile of the objects' longest sides, relative to their images'."""
    if not len(split.boxes):
        return 1
    longest = np.repeat(split.sizes.max(axis=1), np.diff(split.box_starts))
    relative = (split.boxes[:, 2:] - split.boxes[:, :2]).max(axis=1) / longest
    return round(float(np.clip(1.5 * np.quantile(relative, 0.95), *WINDOWS)), 2)


def _size_for(split: Split, object_size: float) -> int:
    """The smallest size at which three quarters of the objects are `object_size` or more."""
    longest = np.repeat(split.sizes.max(axis=1), np.diff(split.box_starts))
    relative = np.sqrt((split.boxes[:, 2:] - split.boxes[:, :2]).prod(axis=1)) / longest
    wanted = object_size / np.quantile(relative, 0.25)
    return int(np.clip(math.ceil(wanted / 32) * 32, *SIZES))


def _batch_for(images: int) -> int:
    """A power of two that grows with the square root of `images`: 8 for 1,000, and 64 for COCO."""
    return min(2 ** max(round(math.log2(math.sqrt(images) / 4)), 0), LARGEST_BATCH)
