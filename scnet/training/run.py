"""A training run as a value, and the one function that carries it out."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch

from scnet.data.shards import Dataset
from scnet.disk import require_room, wait_for_room
from scnet.errors import UserError
from scnet.evaluation.limits import prediction_limit
from scnet.files import digest, staged_folder, write_json
from scnet.model.card import WEIGHTS, ModelCard, check_model_out, read_card
from scnet.model.inherit import inherit
from scnet.model.network import Network
from scnet.model.spec import ModelSpec
from scnet.model.weights import load_any, new_network, save_model
from scnet.progress import say
from scnet.training.defaults import run_size_of
from scnet.training.device import compute_dtype
from scnet.training.loop import Event, Observer, fit
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.state import Checkpoint, TrainerState
from scnet.training.tasks import Classification, Detection

__all__ = ["Event", "Run", "train"]


@dataclass(frozen=True)
class Run:
    """A prepared dataset, what to train on it and how, and a model folder to start from."""

    dataset: Path
    spec: ModelSpec
    recipe: Recipe
    start: Path | None = None

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes the result, and not with where files lie."""
        recipe = replace(self.recipe, checkpoint_seconds=0, graphs=False)
        weights = b""
        if self.start and read_card(self.start).runtime == "torch":
            weights = (self.start / WEIGHTS).read_bytes()
        return digest(Dataset(self.dataset).fingerprint, asdict(self.spec), asdict(recipe), weights)


def train(
    run: Run,
    out: Path,
    state: Path,
    observe: Observer = lambda event: None,
    tick: Callable[[TrainerState], None] = lambda trainer_state: None,
) -> dict[str, float]:
    """Train a detector, or pretrain the backbone if the dataset is class folders.

    The best validated weights go to the model folder `out`, and their metrics are returned.
    Checkpoints go to the folder `state`, and a run goes on from the one that it finds there.
    `observe` hears of each checkpoint, and `tick` of the state at the start and after each step.
    With a torch.distributed group, call this on every worker.
    """
    started, group, dataset, recipe = (
        time.monotonic(),
        ProcessGroup(),
        Dataset(run.dataset),
        run.recipe,
    )
    check_model_out(out, exported=False)
    run_size = run_size_of(recipe, dataset)
    if run_size.batch < group.size:
        raise UserError(
            f"A batch of {run_size.batch} cannot feed {group.size} workers. Raise batch."
        )
    detects = dataset.kind == "detection"
    card = ModelCard(
        _portable(run.spec), dataset.classes, dataset.category_ids, run_size.size, nms=recipe.nms,
        nms_iou=recipe.nms_iou, kind="detection" if detects else "classification",
        max_detections=prediction_limit(dataset),
    )  # fmt: skip
    task = (Detection if detects else Classification)(dataset, card, recipe, run_size)
    network = _first_weights(run, card)
    require_room(out, 2 * sum(value.nbytes for value in network.state_dict().values()))
    network.to(group.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    torch.backends.cudnn.benchmark = True
    live = Checkpoint(
        network, Optimiser(network, recipe, compute_dtype(group.device, recipe.precision))
    )
    if live.restore(state) and group.is_main:
        say(f"Resuming from step {live.state.step}")
    fit(
        live,
        task,
        recipe,
        run_size,
        group,
        folder=state,
        started=started,
        observe=observe,
        tick=tick,
    )

    trainer_state = live.state
    assert trainer_state.best is not None
    metrics = trainer_state.best.metrics | {
        "steps": trainer_state.step,
        "images": trainer_state.step * run_size.batch,
        "seconds": round(trainer_state.seconds, 2),
    }
    if group.is_main:
        network.load_state_dict(live.best_weights)
        wait_for_room(out, partial(_save, out, network, trainer_state.best, metrics))
    return metrics


def _save(out: Path, network: Network, card: ModelCard, metrics: dict[str, float]) -> None:
    with staged_folder(out) as folder:
        save_model(folder, network, card)
        write_json(folder / "metrics.json", metrics)


def _portable(spec: ModelSpec) -> ModelSpec:
    """With a timm backbone named by its architecture, so that the model needs no folder or hub."""
    if not spec.backbone:
        return spec
    from scnet.model.timm_backbone import architecture

    return replace(spec, backbone=architecture(spec.backbone))


def _first_weights(run: Run, card: ModelCard) -> Network:
    parent, parent_card = load_any(run.start) if run.start else (None, None)
    torch.manual_seed(run.recipe.seed)
    network = new_network(card)
    if card.spec.backbone and not (parent and parent.spec.backbone == card.spec.backbone):
        network.backbone.load_pretrained(run.spec.backbone)  # type: ignore[operator]
    if card.spec.backbone and run.recipe.timm_frozen:
        network.backbone.freeze()  # type: ignore[operator]
    if parent and parent_card and not inherit(network, card.classes, parent, parent_card.classes):
        raise UserError(f"{run.start} has no layer in common with the model to train.")
    return network
