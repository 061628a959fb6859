"""What each trick of the paper costs in step time: python -m benchmarks.tricks

It runs on the GPU if there is one.
"""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import typer

from benchmarks.harness import Figures, case
from benchmarks.trained import dataset
from scnet.config.presets import load_preset
from scnet.data.cache import ImageCache
from scnet.data.loader import Batch, BatchPlan
from scnet.data.shards import Dataset
from scnet.model.card import ModelCard
from scnet.model.network import build
from scnet.model.spec import MODELS
from scnet.training.defaults import RunSize
from scnet.training.detection import Detection
from scnet.training.device import compute_dtype, to_input
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup, split_evenly
from scnet.training.recipe import Recipe, configure
from scnet.training.schedule import SMALLEST_SCALE, augmentation
from scnet.training.step import Stepper

TRICKS: dict[str, dict[str, Any]] = {
    "baseline": {},
    "CmBN": {"model.norm": "cmbn"},
    "Mish": {"model.activation": "mish"},
    "Admix": {"admix": 0.5},
    "warm-up and cosine": {"schedule": "cosine", "warmup": 5 / 300},
    "multi-scale": {"multi_scale": True},
    "guided anchoring": {"model.guided_anchoring": True},
    "DropBlock": {"dropblock": 0.1},
    "SPP": {"model.spp": True},
}
REPEATS = 3


def _milliseconds(work: Callable[[], object]) -> float:
    """The median, after a first call that warms up."""
    times = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return round(1000 * float(np.median(times[1:])), 1)


class Trial:
    """`sc-32` under a recipe, halfway through its run, with every image decoded afresh."""

    def __init__(self, data: Dataset, preset: str, changes: Mapping[str, Any]) -> None:
        spec, recipe = configure(
            MODELS["sc-32"], Recipe(), {**load_preset("recipe", preset), **changes}
        )
        assert recipe.size and recipe.batch
        group = ProcessGroup()
        network = build(spec, len(data.classes))
        network.to(group.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        card = ModelCard(spec, data.classes, data.category_ids, recipe.size)
        size = RunSize(recipe.size, recipe.batch, None)
        self.task = Detection(data, network, card, recipe, size, group)
        self.task.batches.images = ImageCache(data.split("train"), recipe.size, limit=0)
        optimiser = Optimiser(network, recipe, compute_dtype(group.device))
        self.stepper = Stepper(network, optimiser, self.task, recipe, group)
        # Multi-scale is timed at the middle of its range.
        zoom = (1 + SMALLEST_SCALE) / 2 if recipe.multi_scale else 1
        slices = tuple(split_evenly(range(recipe.batch), recipe.mini_batches))
        how = augmentation(recipe, 0, 0.5)
        self.plan = BatchPlan(0, slices, 32 * round(recipe.size * zoom / 32), zoom, how)

    def load(self) -> list[Batch]:
        return self.task.batches[self.plan]

    def step(self) -> None:
        self.stepper(self.load(), 0, 0.5)

    def losses_alone(self) -> Callable[[], None]:
        """Targets, losses and their gradients, on the network's output for each mini-batch."""
        device, batches = self.stepper.group.device, self.load()
        with torch.no_grad():
            inputs = (to_input(batch.images, device, torch.float32) for batch in batches)
            outputs = [self.stepper.forward(images, torch.zeros(0)) for images in inputs]

        def work() -> None:
            for (maps, anchors, *rest), batch in zip(outputs, batches, strict=True):
                leaves = tuple([y.detach().requires_grad_() for y in ys] for ys in (maps, anchors))
                moved = Batch._make(tensor.to(device) for tensor in batch)
                self.task.loss((*leaves, *rest), moved).sum().backward()

        return work


def trick(data: Dataset, changes: Mapping[str, Any]) -> Figures:
    return {"step_ms": _milliseconds(Trial(data, "baseline", changes).step)}


def shares(data: Dataset, changes: Mapping[str, Any]) -> Figures:
    trial = Trial(data, "paper", changes)
    step, load, loss = map(_milliseconds, (trial.step, trial.load, trial.losses_alone()))
    share = round((load + loss) / step, 4)
    return {"step_ms": step, "augmentation_ms": load, "loss_ms": loss, "share": share}


def main(size: int = 608, batch: int = 24) -> None:
    data, run_size = dataset("coco_tiny160"), {"size": size, "batch": batch}
    for name, changes in TRICKS.items():
        case(f"trick-{size}px-batch{batch}-{name}", partial(trick, data, changes | run_size))
    case(f"trick-{size}px-batch{batch}-paper", partial(shares, data, run_size))


if __name__ == "__main__":
    typer.run(main)
