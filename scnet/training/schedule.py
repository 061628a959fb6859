"""Schedules. Milestones are fractions of the run, so a short run has the same ones, compressed."""

import math

import numpy as np

from scnet.data.augment import Augmentation
from scnet.data.loader import STEP
from scnet.training.recipe import Recipe

WARMUP_START = 0.01  # of the peak rate: the paper's 1e-5 to 1e-3
DECAY_EVERY, DECAY = 30 / 300, 0.5  # the baseline's step decay; the paper gives no factor
DROPBLOCK_GROWS_AT = (90 / 300, 120 / 300, 150 / 300)
SMALLEST_SCALE = 320 / 608


def learning_rate(recipe: Recipe, progress: float) -> float:
    """The rate at `progress`, from 0 to 1."""
    if progress < recipe.warmup:
        return recipe.lr * (WARMUP_START + (1 - WARMUP_START) * progress / recipe.warmup)
    if recipe.schedule == "step":
        return recipe.lr * max(DECAY ** math.floor(progress / DECAY_EVERY + 1e-9), recipe.final_lr)
    after = (progress - recipe.warmup) / max(1 - recipe.warmup, 1e-9)
    left = (1 + math.cos(math.pi * after)) / 2 if recipe.schedule == "cosine" else 1 - after
    return recipe.lr * (recipe.final_lr + (1 - recipe.final_lr) * left)


def dropblock_size(progress: float) -> int:
    """1, 3, 5, then 7 cells."""
    return 1 + 2 * sum(progress >= milestone for milestone in DROPBLOCK_GROWS_AT)


def _round_side(side: float) -> int:
    return max(64, round(side / 32) * 32)


def sample_shape(recipe: Recipe, size: int, step: int, progress: float) -> tuple[int, float]:
    """The side of a step's samples, and the scale of their objects. All workers draw the same."""
    drawn = size
    if recipe.multi_scale:
        sides = range(_round_side(size * SMALLEST_SCALE), size + 1, 32)
        drawn = sides[np.random.default_rng([STEP, recipe.seed, step]).integers(len(sides))]
    window = (recipe.window or 1) if recipe.crop and progress < 1 - recipe.settle else 1
    return _round_side(drawn * window), drawn / size


def augmentation(recipe: Recipe, epoch: float, progress: float) -> Augmentation:
    """Augmentation gets stronger with the epochs, as the risk of overfitting grows.

    So a short run gets only light augmentation. Admix stops for the last `settle` of the run.
    """
    strength = min(1, 0.25 + 0.75 * epoch / recipe.ramp_epochs) if recipe.ramp_epochs else 1
    return Augmentation(
        flip=bool(recipe.flip),
        scale=strength * recipe.scale,
        stretch=recipe.stretch,
        crop=recipe.crop,
        hue=strength * recipe.hue,
        saturation=strength * recipe.saturation,
        value=strength * recipe.value,
        rgb_shift=strength * recipe.rgb_shift,
        admix=strength * recipe.admix if progress < 1 - recipe.settle else 0,
        min_visible=recipe.min_visible,
    )
