"""`Run`, which describes a training run, and `train`, which carries it out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from scnet.data.held_out import TRAINED_ON, check_extra, held_out, training_images
from scnet.data.shards import Dataset
from scnet.data.tiling import typical_size
from scnet.disk import require_room, wait_for_room
from scnet.errors import UserError
from scnet.evaluation.limits import prediction_limit
from scnet.files import digest, staged_folder, write_json
from scnet.gpu import device_name
from scnet.machine import hold_torch_to_quota
from scnet.model.card import HISTORY, WEIGHTS, ModelCard, check_model_out, read_card
from scnet.model.network import Network
from scnet.model.spec import ModelSpec
from scnet.model.weights import save_model
from scnet.progress import say
from scnet.settings import key_fields
from scnet.training.defaults import RunSize, decide_augmentation, run_size_of
from scnet.training.device import compute_dtype, keep_freed_memory
from scnet.training.first_weights import first_weights, portable
from scnet.training.loop import Event, Observer, fit
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.state import Checkpoint, TrainerState
from scnet.training.task import Detected, Task

__all__ = ["Event", "Run", "train"]


@dataclass(frozen=True)
class Run:
    """A prepared dataset, what to train on it and how, and a model folder to start from."""

    dataset: Path
    spec: ModelSpec
    recipe: Recipe
    start: Path | None = None
    extra: tuple[Path, ...] = ()  # further prepared datasets to train on

    @cached_property
    def decided(self) -> Recipe:
        return decide_augmentation(self.recipe, Dataset(self.dataset))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes the result, but not with the files' paths."""
        recipe = replace(self.decided, checkpoint_seconds=0, graphs=False)
        weights = b""
        if self.start and read_card(self.start).runtime == "torch":
            weights = (self.start / WEIGHTS).read_bytes()
        data, *extra = (Dataset(path).fingerprint for path in (self.dataset, *self.extra))
        return digest(data, key_fields(self.spec), key_fields(recipe), weights, *extra)


def train(
    run: Run,
    out: Path,
    state: Path,
    observe: Observer = lambda event: None,
    tick: Callable[[TrainerState], None] = lambda state: None,
    notify: Callable[[str], None] = say,
    device: str | None = None,
    detected: Detected = lambda ap, rows: None,
) -> dict[str, float]:
    """Train a detector, or pretrain the backbone if the dataset is class folders.

    The best validated weights go to the model folder `out`, and their metrics are returned.
    Checkpoints go to the folder `state`, and a run goes on from the one that it finds there.
    `observe` is called at each checkpoint, and `tick` at the start and after each step.
    `notify` gets the lines that describe the run's start, such as how many layers it inherited.
    `detected` gets the AP and the detections of each of a detector's validations.
    `device` is PyTorch's name for one. The default is a GPU if there is one.
    With a torch.distributed group, call this on every worker.
    """
    started, group = time.monotonic(), ProcessGroup(device)
    dataset, recipe = Dataset(run.dataset), run.decided
    check_model_out(out, exported=False)
    size = run_size_of(recipe, dataset)
    if size.batch < group.size:
        raise UserError(f"A batch of {size.batch} cannot feed {group.size} workers. Raise batch.")
    dataset = held_out(dataset, "val", run.start, notify if group.is_main else lambda line: None)
    check_extra(dataset, map(Dataset, run.extra))
    seen = training_images([dataset, *map(Dataset, run.extra)], run.start)
    keep_freed_memory()
    hold_torch_to_quota()
    torch.backends.cudnn.benchmark = True
    card = _card(run, dataset, size)
    network, origin = first_weights(card, run.spec, recipe, run.start)
    require_room(out, 2 * sum(value.nbytes for value in network.state_dict().values()))
    task = _task(run, dataset, network.to(group.device), card, size, group, detected)
    network.to(memory_format=torch.channels_last)
    dtype = compute_dtype(group.device, recipe.precision)
    live = Checkpoint(network, Optimiser(network, recipe, dtype))
    resumed = live.restore(state)
    if group.is_main:
        notify(
            f"Training on {device_name(group.device)} at {size.size} px and batch {size.batch}, "
            f"from {origin}."
        )
        if size.tiles:
            sides = " and ".join(map(str, size.tiles))
            notify(f"The images are cut into {size.images:,} tiles of {sides} px.")
        if run.recipe.flip is None and not recipe.flip:
            notify("Mirror images look like other classes in this data, so flip is off.")
        if resumed:
            say(f"Resuming from step {live.state.step}")
    fit(live, task, recipe, size, group, folder=state, started=started, observe=observe, tick=tick)

    best, steps = live.state.best, live.state.step
    assert best is not None
    metrics = best.metrics | {"steps": steps, "images": steps * size.batch}
    metrics["seconds"] = round(live.state.seconds, 2)
    if group.is_main:
        network.load_state_dict(live.best_weights, strict=False)  # an encoder has not changed
        network.distiller = None
        wait_for_room(out, partial(_save, out, network, best, metrics, seen, live.state))
    return metrics


def _card(run: Run, dataset: Dataset, size: RunSize) -> ModelCard:
    """All that is known of the model before it trains."""
    return ModelCard(
        portable(run.spec),
        dataset.classes,
        dataset.category_ids,
        size.size,
        nms=run.recipe.nms,
        nms_iou=run.recipe.nms_iou,
        kind="detection" if dataset.kind == "detection" else "classification",
        max_detections=prediction_limit(dataset),
        mirrored=bool(run.decided.flip),
        settings=run.recipe.data_settings(),
        pixel_range=dataset.pixel_range,
        tiles=size.tiles,
        image_size=typical_size(dataset.split("train").sizes) if size.tiles else None,
    )


def _task(
    run: Run,
    dataset: Dataset,
    network: Network,
    card: ModelCard,
    size: RunSize,
    group: ProcessGroup,
    detected: Detected,
) -> Task:
    """Tasks are imported lazily, so that a pipeline stage depends only on its own task's code."""
    extra = [*map(Dataset, run.extra)]
    if card.kind == "detection":
        from scnet.training.detection import Detection

        return Detection(dataset, network, card, run.decided, size, group, extra, detected)
    if extra or run.recipe.teacher:
        raise UserError(
            "Extra datasets and a teacher are for detectors, and this data has no boxes."
        )
    from scnet.training.classification import Classification

    return Classification(dataset, card, run.decided, size)


def _save(
    out: Path,
    network: Network,
    card: ModelCard,
    metrics: dict[str, float],
    seen: np.ndarray,
    state: TrainerState,
) -> None:
    with staged_folder(out) as folder:
        save_model(folder, network, card)
        write_json(folder / "metrics.json", metrics)
        write_json(folder / HISTORY, state.curves())
        np.save(folder / TRAINED_ON, seen)
