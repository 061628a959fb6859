"""The size, batch and length of a run, from the data where the recipe leaves them open."""

import math
from dataclasses import dataclass

import numpy as np

from scnet.data.shards import Dataset, Split
from scnet.training.recipe import Recipe

SIZES = (256, 640)
SMALL_OBJECT = 16  # px: a quarter of the objects may be smaller than this at the chosen size
CLASSIFIER_SIZE = 160
BATCHES = (8, 64)
MIN_EPOCHS, MIN_SAMPLES = 100, 40_000


@dataclass(frozen=True)
class RunSize:
    size: int
    batch: int
    steps: int | None  # None for a run by the clock


def run_size_of(recipe: Recipe, dataset: Dataset) -> RunSize:
    train = dataset.split("train")
    detects = dataset.kind == "detection"
    size = recipe.size or (_size_for(train) if detects else CLASSIFIER_SIZE)
    batch = recipe.batch or _batch_for(len(train)) * (1 if detects else 4)
    epochs = recipe.epochs or max(MIN_EPOCHS, MIN_SAMPLES / len(train))
    return RunSize(size, batch, None if recipe.minutes else math.ceil(epochs * len(train) / batch))


def _size_for(split: Split) -> int:
    """The smallest size at which most objects span two cells of the finest level."""
    longest = np.repeat(split.sizes.max(axis=1), np.diff(split.box_starts))
    relative = np.sqrt((split.boxes[:, 2:] - split.boxes[:, :2]).prod(axis=1)) / longest
    wanted = SMALL_OBJECT / np.quantile(relative, 0.25)
    return int(np.clip(math.ceil(wanted / 32) * 32, *SIZES))


def _batch_for(images: int) -> int:
    """A power of two that grows with the root of the dataset: 8 for 1,000 images, 64 for COCO."""
    return int(np.clip(2 ** round(math.log2(math.sqrt(images) / 4)), *BATCHES))
