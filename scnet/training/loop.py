"""The one training loop: for detection and pretraining, alone or as one of many workers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import torch

from scnet.data.loader import Plan, load_batches
from scnet.errors import UserError
from scnet.progress import progress
from scnet.training.clock import Clock
from scnet.training.defaults import Extent
from scnet.training.device import images_that_fit, loader_processes
from scnet.training.recipe import Recipe
from scnet.training.schedule import augmentation, learning_rate, sample_shape
from scnet.training.state import State
from scnet.training.step import Stepper
from scnet.training.tasks import Task
from scnet.training.team import Team, split_evenly

_CHECK_EVERY = 20  # steps between looks at the loss, each of which waits for the device


@dataclass(frozen=True)
class Event:
    """A validation or a checkpoint. Every worker gets one at the same steps."""

    step: int
    progress: float
    metrics: dict[str, float]
    checkpoint: Path | None  # the folder just saved, on the first worker


Observer = Callable[[Event], None]


def fit(
    state: State, task: Task, recipe: Recipe, extent: Extent, team: Team, *,
    folder: Path, started: float, observe: Observer,
) -> None:  # fmt: skip
    """Train until the run's end, saving to `folder`. The best weights are left in `state`."""
    position = state.position
    if position.progress >= 1:
        return
    stepper = Stepper(state.network, state.optimiser, task, recipe, team)
    slices = _slices(state, recipe, extent, team)
    clock = Clock(position, recipe, extent.steps, team, started)
    plans = _plans(clock, recipe, extent, len(task.batches.split), slices)
    processes = loader_processes(team.device)
    losses, loss, score = [], math.nan, ""
    with progress("Training", 1, visible=team.leads) as bar:
        for batches in load_batches(task.batches, plans, processes=processes, pinned=processes > 0):
            losses.append(stepper(batches, position.step, position.progress))
            clock.tick(validation_steps=task.validation_images / extent.batch)
            validates, saves = clock.validation_due(), clock.checkpoint_due()
            if validates or saves or len(losses) == _CHECK_EVERY or position.step == 1:
                loss, losses = _mean_loss(losses, state, team), []
            metrics = {"loss": loss, "lr": learning_rate(recipe, position.progress)}
            if validates:
                metrics |= _validate(state, task, team, clock)
                score = f", {task.goal} {metrics[task.goal]:.3f}"
            if saves and team.leads:
                state.save(folder)
            if validates or saves:
                saved = folder if saves and team.leads else None
                observe(Event(position.step, position.progress, metrics, saved))
                clock.read()
            bar.update(position.progress, f"step {position.step}, loss {loss:.3f}{score}")
            if position.progress >= 1:
                break


def _slices(state: State, recipe: Recipe, extent: Extent, team: Team) -> tuple[range, ...]:
    """This worker's mini-batches: as many as the recipe asks for, or more if memory needs it."""
    share = team.share(extent.batch)
    fitting = images_that_fit(state.network, extent.size, team, state.optimiser.dtype)
    pieces = max(recipe.mini_batches, math.ceil(len(share) / fitting))
    return tuple(piece for piece in split_evenly(share, pieces) if piece)


def _plans(
    clock: Clock, recipe: Recipe, extent: Extent, images: int, slices: tuple[range, ...]
) -> Iterator[Plan]:
    for step in count(clock.position.step):
        at = clock.progress_at(step)
        side, zoom = sample_shape(recipe, extent.size, step, at)
        yield Plan(step, slices, side, zoom, augmentation(recipe, step * extent.batch / images, at))


def _mean_loss(losses: list[torch.Tensor], state: State, team: Team) -> float:
    """Stops the run, before anything is saved, if the loss or a weight is no longer a number."""
    loss, weights = team.total(torch.stack(losses).mean().item(), _weights_sum(state))
    if not math.isfinite(loss + weights):
        raise UserError(
            f"The loss stopped being a number by step {state.position.step}. The last good "
            "checkpoint is kept. Try a lower lr."
        )
    return loss / team.size


@torch.no_grad()
def _weights_sum(state: State) -> float:
    return torch.stack([weight.sum() for weight in state.network.parameters()]).sum().item()


def _validate(state: State, task: Task, team: Team, clock: Clock) -> dict[str, float]:
    team.follow_leader(state.network)
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):  # its shapes are too many
        card, best = task.validate(state.network, team), state.position.best
    if best is None or card.metrics[task.goal] >= best.metrics[task.goal]:
        state.keep_as_best(card)
    state.position.validation_seconds = clock.read()
    return card.metrics | {"weights_sum": _weights_sum(state)}
