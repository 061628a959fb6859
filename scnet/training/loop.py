"""The one training loop: for detection and pretraining, alone or as one of many workers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import torch

from scnet.data.loader import Plan, load_batches
from scnet.errors import UserError
from scnet.progress import progress, say
from scnet.training.clock import Clock
from scnet.training.defaults import Extent
from scnet.training.device import images_that_fit, loader_processes
from scnet.training.recipe import Recipe
from scnet.training.replay import ReplayedStepper
from scnet.training.schedule import augmentation, learning_rate, sample_shape
from scnet.training.state import Position, Record, State
from scnet.training.step import Stepper
from scnet.training.tasks import Task
from scnet.training.team import Team, split_evenly

_CHECK_EVERY = 20  # steps between looks at the loss, each of which waits for the device


@dataclass(frozen=True)
class Event(Record):
    """A checkpoint, which each validation makes too. Every worker gets one at the same steps."""

    checkpoint: Path | None  # the folder just saved, on the first worker


Observer = Callable[[Event], None]


def fit(
    state: State, task: Task, recipe: Recipe, extent: Extent, team: Team, *,
    folder: Path, started: float, observe: Observer, tick: Callable[[Position], None],
) -> None:  # fmt: skip
    """Train until the run's end, saving to `folder`. The best weights are left in `state`."""
    position = state.position
    tick(position)
    if position.progress >= 1:
        return
    fitting = images_that_fit(state.network, extent.size, team, state.optimiser.dtype)
    slices = _slices(team.share(extent.batch), recipe.mini_batches, fitting)
    wanted = recipe.graphs and team.device.type == "cuda"
    # Graphs keep their own memory beside that of a first call. All workers must step alike.
    replays = all(team.gather(wanted and 2 * max(map(len, slices)) <= fitting))
    kind = ReplayedStepper if replays else Stepper
    stepper = kind(state.network, state.optimiser, task, recipe, team)
    clock = Clock(position, recipe, extent.steps, team, started)
    plans = _plans(clock, recipe, extent, len(task.batches.split), slices)
    processes = loader_processes(team.device)
    losses, checked, score = [], {"loss": math.nan}, ""
    with progress("Training", 1, visible=team.leads) as bar:
        for batches in load_batches(task.batches, plans, processes=processes, pinned=processes > 0):
            losses.append(stepper(batches, position.step, position.progress))
            clock.tick(validation_steps=task.validation_images / extent.batch)
            validates = clock.validation_due()
            saves = clock.checkpoint_due(validates=validates)
            if saves or len(losses) == _CHECK_EVERY or position.step == 1:
                checked, losses = _check(losses, state, team), []
            metrics = checked | {"lr": learning_rate(recipe, position.progress)}
            if validates:
                metrics |= _validate(state, task, team, clock)
                score = f", {task.goal} {metrics[task.goal]:.3f}"
            if saves:
                position.history += (Record(position.step, position.progress, metrics),)
            saved = _save(state, folder) if saves and team.leads else None
            tick(position)
            if saves:
                observe(Event(position.step, position.progress, metrics, saved))
                clock.read()
            note = f"step {position.step}, loss {checked['loss']:.3f}{score}"
            bar.update(position.progress, note)
            if position.progress >= 1:
                break


def _save(state: State, folder: Path) -> Path | None:
    """A full disk is no reason to stop: the last checkpoint stays, and the next may fit."""
    try:
        state.save(folder)
    except OSError as error:
        say(f"Cannot save a checkpoint in {folder}: {error.strerror}. Training goes on.")
        return None
    return folder


def _slices(share: range, least: int, fitting: int) -> tuple[range, ...]:
    """This worker's mini-batches: as many as the recipe asks for, or more if memory needs it."""
    pieces = max(least, math.ceil(len(share) / fitting))
    return tuple(piece for piece in split_evenly(share, pieces) if piece)


def _plans(
    clock: Clock, recipe: Recipe, extent: Extent, images: int, slices: tuple[range, ...]
) -> Iterator[Plan]:
    for step in count(clock.position.step):
        at = clock.progress_at(step)
        side, zoom = sample_shape(recipe, extent.size, step, at)
        yield Plan(step, slices, side, zoom, augmentation(recipe, step * extent.batch / images, at))


@torch.no_grad()
def _check(losses: list[torch.Tensor], state: State, team: Team) -> dict[str, float]:
    """Stops the run, before anything is saved, if the loss or a weight is no longer a number.

    `drift` is how far the workers' weights are apart, which must be 0.
    """
    own = torch.stack([weight.sum() for weight in state.network.parameters()]).sum().item()
    means, sums = zip(*team.gather((torch.stack(losses).mean().item(), own)), strict=True)
    if not math.isfinite(sum(means) + sum(sums)):
        raise UserError(
            f"The loss stopped being a number by step {state.position.step}. The last good "
            "checkpoint is kept. Try a lower lr."
        )
    return {"loss": sum(means) / team.size, "weights_sum": own, "drift": max(sums) - min(sums)}


def _validate(state: State, task: Task, team: Team, clock: Clock) -> dict[str, float]:
    team.follow_leader(state.network.buffers())  # the weights are the same already
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):  # its shapes are too many
        card, best = task.validate(state.network, team), state.position.best
    if best is None or card.metrics[task.goal] >= best.metrics[task.goal]:
        state.keep_as_best(card)
    state.position.validation_seconds = clock.read()
    return card.metrics
