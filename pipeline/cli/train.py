"""`scnet train`"""

import contextlib
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from scnet.errors import UserError
from scnet.outputs import claim_folder
from scnet.progress import say

if TYPE_CHECKING:
    from scnet.config.run_config import RunConfig
    from scnet.training.run import Run


def train(
    source: Annotated[Path, Argument(help="A dataset in any supported layout, or a prepared one.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    model: Annotated[
        str | None, Option(help="A named model. Default: that of --from, or else sc-nano.")
    ] = None,
    recipe: Annotated[str, Option(help="A preset of conf/recipe/.")] = "fast",
    size: Annotated[int | None, Option(help="The input's longest side, in pixels.")] = None,
    epochs: Annotated[float | None, Option(help="The length, in passes over the data.")] = None,
    minutes: Annotated[float | None, Option(help="The length, validation included.")] = None,
    start: Annotated[
        str | None,
        Option("--from", help="A model, a backbone or scratch. Default: the pretrained model."),
    ] = None,
    extra: Annotated[
        list[Path] | None, Option(help="Another labelled dataset to train on.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(help="A folder of images that the teacher guides on.")
    ] = None,
    seed: Annotated[int | None, Option(help="Seeds the weights and the samples.")] = None,
    workers: Annotated[int, Option(min=1, help="More than one train with DDP on Ray Train.")] = 1,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any setting of the recipe, or model.KEY."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another command's model in --out.")
    ] = False,
) -> None:
    """Train a detector, or with class folders a backbone. Run it again to resume.

    Example: scnet train data/cells --out model --size 256 --minutes 2
    """
    from pipeline.release.registry import resolve_model
    from scnet.config.presets import assignments
    from scnet.config.start import SCRATCH, pretrained_start, starting_from
    from scnet.data.prepare import open_dataset
    from scnet.data.readers.layouts import IMAGES
    from scnet.model.card import CARD, check_model_out
    from scnet.training.headline import headline

    if epochs is not None and minutes is not None:
        raise UserError("Give --epochs or --minutes, not both.")
    check_model_out(out, exported=False)
    parent = None if start in (None, SCRATCH) else resolve_model(str(start), trained=True).resolve()
    options = {"size": size, "epochs": epochs, "minutes": minutes, "seed": seed}
    config = _network(model, parent).with_recipe(recipe)
    config = config.then({key: value for key, value in options.items() if value is not None}, "")
    config = config.then(assignments(changes or ()), "--set")

    from scnet.training.run import Run

    command = model, recipe, options, start, changes, extra, unlabelled
    with claim_folder(out, CARD, source, command, overwrite=overwrite, replace_unknown=False):
        dataset = open_dataset(source)
        if start is None and dataset.kind == "detection":
            parent = pretrained_start(config)
        if parent:
            config = starting_from(config, parent)
        others = [open_dataset(path) for path in extra or ()]
        others += [open_dataset(path, layout=IMAGES) for path in unlabelled or ()]
        paths = tuple(other.path.resolve() for other in others)
        run = Run(dataset.path.resolve(), config.spec, config.recipe, parent, paths)
        metrics = _train(run, out.resolve(), workers)
    say(f"{headline(metrics)}. Wrote the model to {out}")


def _network(model: str | None, parent: Path | None) -> RunConfig:
    from pipeline.config.params import Model
    from scnet.config.presets import dotted
    from scnet.config.run_config import RunConfig
    from scnet.model.card import read_trained_card

    config = RunConfig(model or Model.name)
    if parent is None:
        return config
    card = read_trained_card(parent)
    return config if model else config.then(dotted({"model": asdict(card.spec)}), "--from")


def _train(run: Run, out: Path, workers: int) -> dict[str, Any]:
    # Beside `out`, which stays absent until it is whole. Each run has its own folder in here.
    states = out.with_name(f".{out.name}.resume")
    try:
        if workers > 1:
            metrics = _train_on_ray(run, out, states, workers)
        else:
            from scnet.training import run as loop

            metrics = loop.train(run, out, states / run.fingerprint)
        shutil.rmtree(states / run.fingerprint, ignore_errors=True)
        return metrics
    finally:
        with contextlib.suppress(OSError):  # it stays if it holds an unfinished run
            states.rmdir()


def _train_on_ray(run: Run, out: Path, states: Path, workers: int) -> dict[str, Any]:
    from pipeline import logs
    from pipeline.cluster.checks import all_nodes_share
    from pipeline.cluster.connection import connected, is_private
    from pipeline.cluster.storage import Storage
    from pipeline.config.params import Cluster
    from pipeline.training.inputs import input_folders
    from pipeline.training.job import TrainingJob
    from pipeline.training.ray_train import train_on_ray

    logs.log_to(logs.user_log())
    job = TrainingJob.of(run, run.fingerprint, Storage.at(states))
    with connected():
        if not is_private() and not all_nodes_share(states, *input_folders(job.run)):
            raise UserError(
                f"Every node needs {run.dataset} and {out.parent} at those paths. Without a "
                "shared disk, use a project with cluster.storage."
            )
        train_on_ray([job], Cluster(workers))
    metrics = job.metrics()
    job.fetch_model(out)
    return metrics
