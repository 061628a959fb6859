"""Checks training on a GPU against the CPU, then times it.

    python -m benchmarks.cuda_training [SOURCE] [--model NAME] [--set KEY=VALUE]...

It times sc-59 with the paper's recipe, with every step at 608 px. Each image is decoded from its
file each time, as those of a set the size of COCO are. Without a source it generates images.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import torch
import typer

from benchmarks.harness import Figures
from scnet.config.presets import assignments
from scnet.config.run_config import RunConfig
from scnet.data.cache import ImageCache
from scnet.data.demo import write_demo
from scnet.data.loader import Batch, Batches, load_batches
from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.training import loop
from scnet.training.run import Event, Run, train

WARM_UP, TIMED = 40, 120  # steps
CHECKED = 8
TOLERANCE = 0.02


class _EnoughError(Exception):
    """Leaves the training loop."""


def first_losses(run: Run, scratch: Path, *, gpu: bool) -> list[float]:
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
    small = replace(run, spec=replace(run.spec, width=0.125), recipe=recipe)
    plain = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with patch("torch.cuda.is_available", lambda: gpu), plain, suppress(_EnoughError):
        train(small, scratch / "model", scratch / f"check-{gpu}", observe)
    return losses


def timed(run: Run, scratch: Path) -> Figures:
    """The GPU's own clock is read before and after each wait for data, so a gap is idle time."""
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
            before, step, after = mark(), next(loader), mark()
            marks.append((before, after))
            images.append(sum(len(batch.images) for batch in step))
            yield step
        raise _EnoughError

    started = time.monotonic()
    with patch.object(loop, "load_batches", watched), suppress(_EnoughError):
        train(run, scratch / "model", scratch / "timed")
    torch.cuda.synchronize()
    total = marks[WARM_UP][0].elapsed_time(marks[-1][0])
    idle = sum(before.elapsed_time(after) for before, after in marks[WARM_UP:-1])
    return {
        "images_per_second": round(1000 * TIMED * statistics.mean(images) / total),
        "waiting_for_data": round(idle / total, 4),
        "seconds_before_timing": round(time.monotonic() - started - total / 1000),
        "peak_gib": round(torch.cuda.max_memory_reserved() / 2**30, 1),
        "gpu": torch.cuda.get_device_name(),
    }


def main(
    source: Annotated[Path | None, typer.Argument()] = None,
    model: str = "sc-59",
    recipe: str = "paper",
    check: bool = True,
    changes: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    if not torch.cuda.is_available():
        raise UserError("PyTorch finds no GPU.")
    fixed = {"size": 608, "multi_scale": False, "window": 1, "epochs": 1e4, "validations": 1}
    layers = RunConfig.of(model, recipe).then(fixed | {"checkpoint_seconds": 1e9}, "")
    layers = layers.then(assignments(changes or ()), "--set")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if source is None:
            write_demo(source := scratch / "source", kind="detection", train=200, val=8, size=640)
        run = Run(prepare(source, scratch / "data").path, layers.spec, layers.recipe)
        if check:
            cpu, gpu = (first_losses(run, scratch, gpu=side) for side in (False, True))
            difference = max(abs(b / a - 1) for a, b in zip(cpu, gpu, strict=True))
            print(json.dumps({"largest_relative_difference_in_loss": difference}), flush=True)
            if not difference < TOLERANCE:
                raise UserError(f"The CPU's losses are {cpu}, and the GPU's {gpu}.")
        print(json.dumps(timed(run, scratch)), flush=True)


if __name__ == "__main__":
    try:
        typer.run(main)
    except UserError as error:
        sys.exit(f"Error: {error}")
