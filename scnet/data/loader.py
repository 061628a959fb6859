"""Training batches. Sample i of a step is a pure function of the dataset, seed, step and i.

So any number of workers see the same data between them, and a checkpoint needs no loader state.
"""

import multiprocessing
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from scnet.data.augment import Augmentation, LabelledImage, draw_crop, draw_sample
from scnet.data.cache import ImageCache
from scnet.data.shards import Split

ORDER, SAMPLE, STEP = range(3)  # separate random streams of one seed


class BatchPlan(NamedTuple):
    """What one worker needs of one step."""

    step: int
    slices: tuple[range, ...]  # positions in the step's whole batch, one range a mini-batch
    side: int  # of the square samples
    zoom: float  # the scale of objects, against inference
    augmentation: Augmentation


class Batch(NamedTuple):
    """N images and their K objects. A classifier's batch has one row an image, with no box."""

    images: Tensor  # (N, H, W, 3) uint8
    objects: Tensor  # (K, 6): x1, y1, x2, y2, class, image
    ignored: Tensor  # the same, for regions that are neither object nor background


@lru_cache(maxsize=2)
def _order(length: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([ORDER, seed, epoch]).permutation(length)


class Batches(Dataset[list[Batch]]):
    """`batches[plan]` is the plan's mini-batches."""

    def __init__(self, split: Split, *, longest: int, batch: int, seed: int) -> None:
        self.split, self.batch, self.seed = split, batch, seed
        self.images = ImageCache(split, longest)

    def members(self, step: int) -> list[int]:
        """The images of a step's whole batch. Each epoch holds every image once."""
        length = len(self.split)
        positions = range(step * self.batch, (step + 1) * self.batch)
        return [int(_order(length, self.seed, at // length)[at % length]) for at in positions]

    def _rng(self, step: int, position: int) -> np.random.Generator:
        return np.random.default_rng([SAMPLE, self.seed, step, position])


class DetectionBatches(Batches):
    def __getitem__(self, plan: BatchPlan) -> list[Batch]:
        members, how = self.members(plan.step), plan.augmentation
        source = cache(self._source)  # Admix partners come from this batch: each is decoded once
        batches = []
        for positions in plan.slices:
            images = np.empty((len(positions), plan.side, plan.side, 3), np.uint8)
            drawn = []
            for canvas, position in zip(images, positions, strict=True):
                rng = self._rng(plan.step, position)
                turns = [0]
                if rng.random() < how.admix:
                    turns += ((rng.permutation(self.batch - 1) + 1).tolist() * 4 or [0] * 4)[:4]
                sources = [source(members[(position + turn) % self.batch]) for turn in turns]
                drawn.append(draw_sample(canvas, sources, plan.zoom, how, rng))
            rows = np.concatenate(drawn)
            ignored = rows[:, 5] > 0
            rows[:, 5] = np.repeat(range(len(drawn)), [len(own) for own in drawn])
            batches.append(Batch(*map(torch.from_numpy, (images, rows[~ignored], rows[ignored]))))
        return batches

    def _source(self, index: int) -> LabelledImage:
        image, (boxes, labels, crowd) = self.images[index], self.split.objects(index)
        gain = np.tile(image.shape[1::-1] / self.split.sizes[index], 2)
        return LabelledImage(
            image, np.column_stack([boxes * gain, labels, crowd]).astype(np.float32)
        )


class ClassBatches(Batches):
    def __getitem__(self, plan: BatchPlan) -> list[Batch]:
        members = self.members(plan.step)
        batches = []
        for positions in plan.slices:
            images = np.empty((len(positions), plan.side, plan.side, 3), np.uint8)
            rows = torch.zeros(len(positions), 6)
            for canvas, row, position in zip(images, rows.numpy(), positions, strict=True):
                index, rng = members[position], self._rng(plan.step, position)
                draw_crop(canvas, self.images[index], plan.augmentation, rng)
                row[4] = self.split.labels[index]
            batches.append(Batch(torch.from_numpy(images), rows, rows[:0]))
        return batches


def load_batches(
    batches: Batches, plans: Iterable[BatchPlan], *, processes: int, pinned: bool
) -> Iterator[list[Batch]]:
    """Each plan's mini-batches in order, made here or ahead of time in other `processes`."""
    if not processes:
        return (batches[plan] for plan in plans)
    # A plain fork would inherit thread pools, such as OpenCV's, without their threads.
    context = multiprocessing.get_context("forkserver")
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
    return iter(loader)


def _use_one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
