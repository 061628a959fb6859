"""`scnet.train`: from a dataset's path and some options to a model folder."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scnet.api.loading import Model, Source, folder_of, load
from scnet.api.services import train_with_workers
from scnet.config.presets import dotted
from scnet.config.run_config import RunConfig
from scnet.config.start import DEFAULT_MODEL, SCRATCH, pretrained_start, starting_from
from scnet.data.held_out import held_out
from scnet.data.prepare import open_dataset
from scnet.data.readers.layouts import IMAGES
from scnet.data.shards import Dataset
from scnet.devices import Device, choose_device
from scnet.errors import UserError, refuse_unknown
from scnet.evaluation.evaluate import detect_split
from scnet.evaluation.training_report import PICTURES, check_pictures, delete_pictures, write_report
from scnet.files import read_json
from scnet.inference.detector import Detector
from scnet.model.card import CARD, HISTORY, check_model_out, read_card, read_trained_card
from scnet.model.spec import MODELS
from scnet.outputs import claim_folder
from scnet.progress import progress, say
from scnet.training.headline import headline
from scnet.training.recipe import Recipe

if TYPE_CHECKING:
    from scnet.training.run import Run


def train(source: Source, out: Source, **options: Any) -> Detector | None:
    """Train on the dataset `source`, write the model folder `out`, and return its detector.

    Call it again to resume. Class folders train a backbone, and then the result is None.

    Args:
        model: A named model. The default is that of `from_`, or else "sc-nano".
        from_: The model to start from, or "scratch". The default is the pretrained model.
        recipe: A preset of conf/recipe/.
        extra: Further labelled datasets to train on.
        unlabelled: Folders of images that the teacher guides on.
        device: "cpu", "cuda", or a GPU's number.
        workers: More than one train with DDP on Ray Train.
        overwrite: Replace the result of another call in `out`.
        report: Leave curves, confusions and mistakes in `out`. It is on unless turned off.
        settings: Settings by their dotted keys, as in `{"model.width": 0.5}`.
        **options: Any setting of the recipe, such as `minutes`, `epochs`, `size` or `batch`.
    """
    if "from" in options:
        options["from_"] = options.pop("from")
    train_model(Path(source), Path(out), **{"report": True, **options})
    is_detector = read_card(Path(out)).kind == "detection"
    return load(out, device=options.get("device")) if is_detector else None


def train_model(
    source: Path,
    out: Path,
    *,
    model: str | None = None,
    from_: Model | None = None,
    recipe: str = "fast",
    extra: Source | Iterable[Source] = (),
    unlabelled: Source | Iterable[Source] = (),
    device: Device = None,
    workers: int = 1,
    overwrite: bool = False,
    report: bool = False,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> None:
    """`train`, without loading the result, and by default without the report."""
    check_options(options, train_model)
    _check_workers(workers, device)
    check_model_out(out, exported=False)
    if report:
        check_pictures(out)
    parent = given_start(from_)
    settings = dotted(settings or {})
    config = (
        network_config(model, parent).with_recipe(recipe).then(options, "").then(settings, "--set")
    )
    extra, unlabelled = _paths(extra), _paths(unlabelled)

    from scnet.training.run import Run

    start = parent if isinstance(from_, Detector) else from_ and Path(from_)
    values = config.values()  # in which 3 epochs and 3.0 are the same
    given = {key: values.get(key, value) for key, value in (options | settings).items()}
    command = model, recipe, given, start, extra, unlabelled
    with claim_folder(out, CARD, source, command, overwrite=overwrite, replace_unknown=False):
        dataset = open_dataset(source)
        if from_ is None and dataset.kind == "detection":
            parent = pretrained_start(config)
        if parent:
            config = starting_from(config, parent)
        others = [open_dataset(path) for path in extra]
        others += [open_dataset(path, layout=IMAGES) for path in unlabelled]
        paths = tuple(other.path.resolve() for other in others)
        run = Run(dataset.path.resolve(), config.spec, config.recipe, parent, paths)
        best = _BestDetections()
        metrics = _train(run, out.resolve(), workers, device, best)
        delete_pictures(out)
    if report and dataset.kind == "detection":
        _report(out, held_out(dataset, "val", parent, lambda line: None), best, device)
    say(f"{headline(metrics)}. Wrote the model to {out}")


def check_options(options: Mapping[str, Any], function: Callable[..., object]) -> None:
    settings = [field.name for field in fields(Recipe)]
    unknown = [key for key in options if key not in settings and not key.startswith("model.")]
    refuse_unknown(unknown, function, *settings)


def _check_workers(workers: int, device: Device) -> None:
    if not isinstance(workers, int) or workers < 1:
        raise UserError(f"workers is the number of training processes, 1 or more, not {workers!r}.")
    if device is not None and workers > 1:
        raise UserError(
            "A device is for one worker. Choose the GPUs of several with CUDA_VISIBLE_DEVICES."
        )
    if device is not None:
        choose_device(device)


def _paths(given: Source | Iterable[Source]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [*map(Path, given)]


def given_start(from_: Model | None) -> Path | None:
    return None if from_ is None or from_ == SCRATCH else folder_of(from_, trained=True).resolve()


def network_config(model: str | None, parent: Path | None) -> RunConfig:
    if model and model not in MODELS and (Path(model) / CARD).exists():
        raise UserError(f"{model} is a trained model. Start from it with --from, or from_=.")
    config = RunConfig(model or DEFAULT_MODEL)
    if parent is None:
        return config
    card = read_trained_card(parent)
    return config if model else config.then(dotted({"model": asdict(card.spec)}), "--from")


@dataclass
class _BestDetections:
    """Those of the best validation that this process has made."""

    ap: float = -1
    rows: np.ndarray | None = None

    def offer(self, ap: float, rows: np.ndarray) -> None:
        if ap >= self.ap:
            self.ap, self.rows = ap, rows


def _report(out: Path, dataset: Dataset, best: _BestDetections, device: Device) -> None:
    rows = best.rows
    if rows is None or best.ap != read_card(out).metrics["ap"]:  # another process validated it
        with progress("Detecting", len(dataset.split("val"))) as bar:
            rows = detect_split(load(out, device=device), dataset, "val", advance=bar.advance)
    say(f"{write_report(out, dataset, rows, read_json(out / HISTORY))}\n")
    say(f"Drew {', '.join(PICTURES)} in {out}")


def _train(
    run: Run, out: Path, workers: int, device: Device, best: _BestDetections
) -> dict[str, Any]:
    # Beside `out`, which stays absent until it is whole. Each run has its own folder in here.
    states = out.with_name(f".{out.name}.resume")
    try:
        if workers > 1:
            metrics = train_with_workers(run, out, states, workers)
        else:
            from scnet.training import run as loop

            metrics = loop.train(
                run,
                out,
                states / run.fingerprint,
                device=choose_device(device),
                detected=best.offer,
            )
        shutil.rmtree(states / run.fingerprint, ignore_errors=True)
        return metrics
    finally:
        with contextlib.suppress(OSError):  # it stays if it holds an unfinished run
            states.rmdir()
