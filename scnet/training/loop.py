"""The one training loop: for detection and pretraining, alone or as one of many workers."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice, takewhile
from pathlib import Path

import torch

from scnet.data.loader import BatchPlan
from scnet.errors import UserError
from scnet.progress import progress, say
from scnet.training.clock import Clock
from scnet.training.cuda_graph_step import CudaGraphStepper
from scnet.training.defaults import RunSize
from scnet.training.device import images_that_fit
from scnet.training.forked_step import ForkedStepper, process_count
from scnet.training.process_group import ProcessGroup, split_evenly
from scnet.training.recipe import Recipe
from scnet.training.schedule import augmentation, learning_rate, sample_shape
from scnet.training.state import Checkpoint, LogEntry, TrainerState
from scnet.training.step import Stepper
from scnet.training.task import Task

_CHECK_EVERY = 20  # steps between checks of the loss, since each synchronises with the device
_CACHING_SHARE = 0.7  # the most of a time-limited run that is spent before its first step


@dataclass(frozen=True)
class Event(LogEntry):
    """Reports a checkpoint; each validation makes one. All workers get it at the same step."""

    checkpoint: Path | None  # the folder just saved, on the first worker


Observer = Callable[[Event], None]


def fit(
    checkpoint: Checkpoint, task: Task, recipe: Recipe, run_size: RunSize, group: ProcessGroup, *,
    folder: Path, started: float, observe: Observer, tick: Callable[[TrainerState], None],
) -> None:  # fmt: skip
    """Train until the run's end, saving to `folder`. The best weights are left in `checkpoint`."""
    state = checkpoint.state
    tick(state)
    if state.progress >= 1:
        return
    if recipe.minutes and not state.step:
        _fill_cache(task, checkpoint, group, until=started + _CACHING_SHARE * 60 * recipe.minutes)
    stepper, slices = _stepper(checkpoint, task, recipe, run_size, group)
    clock = Clock(state, recipe, run_size.steps, group, started)
    plans = _plans(clock, recipe, run_size, len(task.batches.split), slices)
    losses, checked, score = [], {"loss": math.nan}, ""
    with stepper.running(len(slices)), progress("Training", 1, visible=group.is_main) as bar:
        for batches in stepper.load(plans):
            losses.append(stepper(batches, state.step, state.progress))
            clock.tick(validation_steps=task.validation_images / run_size.batch)
            validates = clock.validation_due()
            saves = clock.checkpoint_due(validates=validates)
            if saves or len(losses) == _CHECK_EVERY or state.step == 1:
                checked, losses = _check(losses, checkpoint, group), []
                state.log_loss(checked["loss"])
            metrics = checked | {"lr": learning_rate(recipe, state.progress)}
            if validates:
                with stepper.between_steps():
                    metrics |= _validate(checkpoint, task, group, clock)
                score = f", {task.goal} {metrics[task.goal]:.3f}"
            if saves:
                state.history += (LogEntry(state.step, state.progress, metrics),)
            saved = _save(checkpoint, folder) if saves and group.is_main else None
            tick(state)
            if saves:
                observe(Event(state.step, state.progress, metrics, saved))
                clock.read()
            note = f"step {state.step}, loss {checked['loss']:.3f}{score}"
            bar.update(state.progress, note)
            if state.progress >= 1:
                break


def _fill_cache(task: Task, checkpoint: Checkpoint, group: ProcessGroup, *, until: float) -> None:
    """The schedule follows the clock, so a slow first epoch would use up its highest rates."""
    work = task.fill_cache(checkpoint.network, group)
    if not list(islice(work, 1)):
        return
    with progress("Computing features", None, visible=group.is_main) as bar:
        for _ in takewhile(lambda _: time.monotonic() < until, work):
            bar.advance()


def _save(checkpoint: Checkpoint, folder: Path) -> Path | None:
    """Save, or return None on a full disk. The last checkpoint stays, and the next may fit."""
    try:
        checkpoint.save(folder)
    except OSError as error:
        say(f"Cannot save a checkpoint in {folder}: {error.strerror}. Training goes on.")
        return None
    return folder


def _stepper(
    checkpoint: Checkpoint, task: Task, recipe: Recipe, run_size: RunSize, group: ProcessGroup
) -> tuple[Stepper, tuple[range, ...]]:
    """The quickest way to take a step here, and this worker's mini-batches."""
    network, optimiser, share = (
        checkpoint.network,
        checkpoint.optimiser,
        group.share(run_size.batch),
    )
    parts = network, optimiser, task, recipe, group
    fitting = images_that_fit(network, run_size.size, group, optimiser.dtype)
    processes = process_count(network, recipe, len(share), group)
    if processes > 1 and len(share) <= fitting:
        return ForkedStepper(*parts), tuple(split_evenly(share, processes))
    pieces = max(recipe.mini_batches, math.ceil(len(share) / fitting))
    slices = tuple(piece for piece in split_evenly(share, pieces) if piece)
    wanted = recipe.graphs and group.device.type == "cuda"
    # Graphs need twice the memory: their own pool, and that of the unrecorded first call.
    # All workers must choose the same stepper.
    replays = all(group.gather(wanted and 2 * max(map(len, slices)) <= fitting))
    return (CudaGraphStepper if replays else Stepper)(*parts), slices


def _plans(
    clock: Clock, recipe: Recipe, run_size: RunSize, images: int, slices: tuple[range, ...]
) -> Iterator[BatchPlan]:
    for step in count(clock.state.step):
        at = clock.progress_at(step)
        side, zoom = sample_shape(recipe, run_size.size, step, at)
        how = augmentation(recipe, step * run_size.batch / images, at)
        yield BatchPlan(step, slices, side, zoom, how, at)


@torch.no_grad()
def _check(
    losses: list[torch.Tensor], checkpoint: Checkpoint, group: ProcessGroup
) -> dict[str, float]:
    """Stops the run, before anything is saved, if the loss or a weight is NaN or infinite."""
    own = torch.stack([weight.sum() for weight in checkpoint.network.parameters()]).sum().item()
    loss, weights = group.total(torch.stack(losses).mean().item(), own)
    if not math.isfinite(loss + weights):
        raise UserError(
            f"The loss stopped being a number by step {checkpoint.state.step}. The last good "
            "checkpoint is kept. Try a lower lr."
        )
    return {"loss": loss / group.size}


def _validate(
    checkpoint: Checkpoint, task: Task, group: ProcessGroup, clock: Clock
) -> dict[str, float]:
    group.broadcast(checkpoint.network.buffers())  # the weights are the same already
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):  # too many shapes to tune for
        card, best = task.validate(checkpoint.network, group), checkpoint.state.best
    if best is None or card.metrics[task.goal] >= best.metrics[task.goal]:
        checkpoint.keep_as_best(card)
    checkpoint.state.validation_seconds = clock.read()
    return card.metrics
