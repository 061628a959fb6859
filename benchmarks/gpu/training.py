"""Training on a GPU, on generated images, from the weights that `scnet train` would use."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.harness import Figures
from scnet.config.run_config import RunConfig
from scnet.config.start import pretrained_start, starting_from
from scnet.data.cache import ImageCache
from scnet.data.demo import write_demo
from scnet.data.loader import Batch, Batches, load_batches
from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.training import detection, step
from scnet.training.run import Event, Run, train

WARM_UP, TIMED = 40, 120  # steps
CHECKED = 8
TOLERANCE = 0.02


class _EnoughError(Exception):
    """Leaves the training loop."""


@contextmanager
def _endless_run(model: str, recipe: str, settings: Figures) -> Iterator[tuple[Run, Path]]:
    """A run that never validates or saves, and a folder for it."""
    endless = {"epochs": 1e4, "validations": 1, "checkpoint_seconds": 1e9}
    config = RunConfig.of(model, recipe).then(settings | endless, "")
    if start := pretrained_start(config):
        config = starting_from(config, start)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_demo(scratch / "source", kind="detection", train=200, val=8, size=640)
        data = prepare(scratch / "source", scratch / "data").path
        yield Run(data, config.spec, config.recipe, start), scratch


def checked(model: str, recipe: str, settings: Figures) -> Figures:
    with _endless_run(model, recipe, settings) as (run, scratch):
        cpu, gpu = (_first_losses(run, scratch, gpu=side) for side in (False, True))
    difference = max(abs(b / a - 1) for a, b in zip(cpu, gpu, strict=True))
    if not difference < TOLERANCE:
        raise UserError(f"The CPU's losses are {cpu}, and the GPU's {gpu}.")
    return {"largest_relative_difference_in_loss": difference}


def _first_losses(run: Run, scratch: Path, *, gpu: bool) -> list[float]:
    """The losses of the first steps of a small copy of `run`, in float32."""
    losses: list[float] = []

    def observe(event: Event) -> None:
        losses.append(event.metrics["loss"])
        if len(losses) == CHECKED:
            raise _EnoughError

    recipe = replace(
        run.recipe, size=128, batch=8, dropblock=0, precision="fp32",
        checkpoint_seconds=0,
    )  # fmt: skip
    spec = run.spec if run.start else replace(run.spec, width=0.125)
    small = replace(run, spec=spec, recipe=recipe)
    plain = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    uncached = patch.object(detection, "caches_features", lambda device: False)  # as on a GPU
    with patch("torch.cuda.is_available", lambda: gpu), plain, uncached, suppress(_EnoughError):
        train(small, scratch / "model", scratch / f"check-{gpu}", observe)
    return losses


def timed(model: str, recipe: str, settings: Figures) -> Figures:
    """Each image is decoded from its file each time, as those of a set the size of COCO are.

    The GPU's own clock is read before and after each wait for data, so a gap is idle time.
    """
    marks: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []
    images: list[int] = []

    def mark() -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def watched(batches: Batches, *arguments: Any, **options: Any) -> Iterator[list[Batch]]:
        batches.images = ImageCache(batches.split, batches.images.longest, limit=0)
        loader = load_batches(batches, *arguments, **options)
        for _ in range(WARM_UP + TIMED + 1):
            before, drawn, after = mark(), next(loader), mark()
            marks.append((before, after))
            images.append(sum(len(batch.images) for batch in drawn))
            yield drawn
        raise _EnoughError

    started = time.monotonic()
    with (
        _endless_run(model, recipe, settings) as (run, scratch),
        patch.object(step, "load_batches", watched),
        suppress(_EnoughError),
    ):
        train(run, scratch / "model", scratch / "timed")
    torch.cuda.synchronize()
    total = marks[WARM_UP][0].elapsed_time(marks[-1][0])
    idle = sum(before.elapsed_time(after) for before, after in marks[WARM_UP:-1])
    return {
        "images_per_second": round(1000 * TIMED * statistics.mean(images) / total),
        "waiting_for_data": round(idle / total, 4),
        "seconds_before_timing": round(time.monotonic() - started - total / 1000),
        "peak_gib": round(torch.cuda.max_memory_reserved() / 2**30, 1),
    }
