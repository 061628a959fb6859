"""Training batches. Sample i of a step is a pure function of the dataset, seed, step and i.

So any number of workers see the same data between them, and a checkpoint needs no loader state.
"""

import multiprocessing
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from types import ModuleType
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from scnet.data.augment import Augmentation, LabelledImage, Rows, draw_crop, draw_sample
from scnet.data.cache import ImageCache
from scnet.data.feature_maps import place_features
from scnet.data.images import Pixels
from scnet.data.letterbox import fitted, resize, size_of
from scnet.data.tiled_split import TiledSplit
from scnet.model.spec import ENCODER_STRIDE

ORDER, SAMPLE, STEP = range(3)  # separate random streams of one seed

# A view is a copy of an image with features of its own. These are their scales, as powers of
# 1.4; every second one is mirrored. Encoding a view costs as much as a dozen samples.
VIEWS = (0, -0.6, 0.5, 0, -1, 0.25, -0.3, 0.9)
EPOCHS_A_VIEW = 40
EXACT_SHARE = 0.6  # of the samples, which are cut from a view without blurring its features


class ClassMap(NamedTuple):
    indices: NDArray[np.int64]  # the model's index of each class of a dataset, or -1
    model_classes: int


class FeatureSource(NamedTuple):
    encode: Callable[[Pixels, Hashable], NDArray[np.float16]]  # an image, and a name for it
    channels: int  # how many of the features' are used
    views: bool  # for features that are a network's input, and so must be sharp


class BatchPlan(NamedTuple):
    """What one worker needs of one step."""

    step: int
    slices: tuple[range, ...]  # positions in the step's whole batch, one range a mini-batch
    side: int  # of the square samples
    zoom: float  # the scale of objects, against inference
    augmentation: Augmentation
    progress: float = 0.0


class Batch(NamedTuple):
    """N images and their K objects. A classifier's batch has one row an image, with no box."""

    images: Tensor  # (N, H, W, 3) uint8
    objects: Tensor  # (K, 6): x1, y1, x2, y2, class, image
    ignored: Tensor  # the same, for regions that are neither object nor background
    labelled: Tensor  # (classes,) false for a class that these images have no labels for
    features: Tensor  # (N, H / 16, W / 16, channels), with no channels unless they are cached


@lru_cache(maxsize=2)
def _order(length: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([ORDER, seed, epoch]).permutation(length)


class Batches(Dataset[list[Batch]]):
    """`batches[plan]` is the plan's mini-batches."""

    def __init__(self, images: ImageCache, *, batch: int, seed: int) -> None:
        self.images, self.split, self.batch, self.seed = images, images.split, batch, seed

    def members(self, step: int) -> list[int]:
        """The images of a step's whole batch. Each epoch holds every image once."""
        length = len(self.split)
        positions = range(step * self.batch, (step + 1) * self.batch)
        return [int(_order(length, self.seed, at // length)[at % length]) for at in positions]

    def first_epoch(self) -> list[int]:
        return _order(len(self.split), self.seed, 0).tolist()

    def _rng(self, step: int, position: int) -> np.random.Generator:
        return np.random.default_rng([SAMPLE, self.seed, step, position])


class DetectionBatches(Batches):
    def __init__(
        self, images: ImageCache, classes: ClassMap, *, batch: int, seed: int,
        features: FeatureSource | None = None,
    ) -> None:  # fmt: skip
        super().__init__(images, batch=batch, seed=seed)
        self.classes, self.features = classes.indices, features
        self.labelled = torch.from_numpy(np.isin(range(classes.model_classes), classes.indices))

    def __getitem__(self, plan: BatchPlan) -> list[Batch]:
        members = self.members(plan.step)
        source = cache(self.source)  # Admix partners come from this batch: each is decoded once
        cells, channels = (
            plan.side // ENCODER_STRIDE,
            self.features.channels if self.features else 0,
        )

        def sample(position: int, canvas: Pixels, feature_map: Tensor) -> Rows:
            rng, how, zoom = self._rng(plan.step, position), plan.augmentation, plan.zoom
            turns = [0]
            if rng.random() < how.admix:
                turns += ((rng.permutation(self.batch - 1) + 1).tolist() * 4 or [0] * 4)[:4]
            view = 0
            if self.features and self.features.views:
                epoch = plan.step * self.batch // len(self.split)
                epoch = int(epoch / max(1, 2 * plan.progress))  # a late view would not pay
                view = int(rng.integers(min(1 + epoch // EPOCHS_A_VIEW, len(VIEWS))))
                if rng.random() < EXACT_SHARE:
                    how, zoom = replace(how, flip=False, scale=0, stretch=0), 1
            shape = 1.4 ** (VIEWS[view] * bool(plan.augmentation.scale))
            mirrored = bool(view % 2 and plan.augmentation.flip)
            sources = [
                source(members[(position + turn) % self.batch], shape, mirrored) for turn in turns
            ]
            grid = ENCODER_STRIDE if channels else 1
            rows, placements = draw_sample(canvas, sources, zoom, how, rng, grid)
            for own, placed in zip(sources, placements, strict=True):
                if own.features is not None:
                    place_features(feature_map, own.features, placed, ENCODER_STRIDE)
            return rows

        def mini_batch(positions: range) -> Batch:
            images = np.empty((len(positions), plan.side, plan.side, 3), np.uint8)
            features = torch.zeros(len(positions), cells, cells, channels)
            drawn = [*map(sample, positions, images, features, strict=False)]
            rows = np.concatenate(drawn)
            ignored = rows[:, 5] > 0
            rows[:, 5] = np.repeat(range(len(drawn)), [len(own) for own in drawn])
            arrays = map(torch.from_numpy, (images, rows[~ignored], rows[ignored]))
            return Batch._make([*arrays, self.labelled, features])

        return [*map(mini_batch, plan.slices)]

    def source(self, index: int, zoom: float = 1.0, mirrored: bool = False) -> LabelledImage:
        image, (boxes, labels, crowd) = self.images[index], self.split.objects(index)
        if zoom != 1:
            image = resize(image, fitted(size_of(image), round(zoom * self.images.longest)))
        boxes = boxes * np.tile(image.shape[1::-1] / self.split.sizes[index], 2)
        if mirrored:
            image, boxes[:, [2, 0]] = image[:, ::-1].copy(), image.shape[1] - boxes[:, [0, 2]]
        rows = np.column_stack([boxes, self.classes[labels], crowd]).astype(np.float32)
        name = self.split.root, index, zoom, mirrored
        features = self.features.encode(image, name) if self.features else None
        return LabelledImage(
            image, rows[rows[:, 4] >= 0], features, isinstance(self.split, TiledSplit)
        )


class ClassBatches(Batches):
    def __getitem__(self, plan: BatchPlan) -> list[Batch]:
        members = self.members(plan.step)

        def mini_batch(positions: range) -> Batch:
            images = np.empty((len(positions), plan.side, plan.side, 3), np.uint8)
            rows = torch.zeros(len(positions), 6)
            for canvas, row, position in zip(images, rows.numpy(), positions, strict=True):
                index, rng = members[position], self._rng(plan.step, position)
                draw_crop(canvas, self.images[index], plan.augmentation, rng)
                row[4] = self.split.labels[index]
            nothing = torch.zeros(len(positions), 1, 1, 0)
            return Batch(torch.from_numpy(images), rows, rows[:0], torch.zeros(0), nothing)

        return [*map(mini_batch, plan.slices)]


def load_batches(
    batches: Batches, plans: Iterable[BatchPlan], *, processes: int, pinned: bool
) -> Iterator[list[Batch]]:
    """Each plan's mini-batches in order, made here or ahead of time in other `processes`."""
    if not processes:
        return (batches[plan] for plan in plans)
    # A plain fork would inherit thread pools, such as OpenCV's, without their threads.
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    context = multiprocessing.get_context(method)
    context.set_forkserver_preload([__name__])
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=plans,
        num_workers=processes,
        pin_memory=pinned,
        multiprocessing_context=context,
        worker_init_fn=_use_one_thread,
    )
    # A new process runs the main script again, and a script need not guard its `scnet.train`.
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        return iter(loader)
    finally:
        sys.modules["__main__"] = script


def _use_one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
