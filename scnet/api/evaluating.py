"""`scnet.evaluate`."""

from pathlib import Path

import numpy as np

from scnet.api.loading import Model, Source, folder_of, load
from scnet.data.held_out import held_out
from scnet.data.prepare import open_dataset
from scnet.data.shards import Dataset
from scnet.data.summary import split_was_made
from scnet.devices import Device
from scnet.errors import UserError, refuse_unknown
from scnet.evaluation.evaluate import Evaluation, detect_split, has_objects, summarise
from scnet.evaluation.limits import most_objects
from scnet.evaluation.results import write_results
from scnet.files import write_json
from scnet.inference.detections import check_threshold
from scnet.inference.detector import Detector
from scnet.outputs import FileKind, claim_file
from scnet.progress import progress, say


def evaluate(
    model: Model,
    source: Source,
    *,
    split: str = "val",
    threshold: float | None = None,
    size: int | None = None,
    device: Device = None,
    json: Source | None = None,
    results: Source | None = None,
    **unknown: None,
) -> Evaluation | None:
    """Score a model or a detector on a split of the dataset `source`, with COCO's metrics.

    Args:
        split: "train", "val", "test", or "all" for every image.
        threshold: For precision and recall. The default is the one with the best F1.
        size: The input's longest side, in place of the model's own.
        json: A file for the metrics.
        results: A COCO results file to write. If the split has no labels, the result is None.
    """
    refuse_unknown(unknown, evaluate)
    if threshold is not None:
        check_threshold(threshold)
    if isinstance(model, Detector) and device is not None:
        raise UserError("A detector has its device already. Choose it in scnet.load.")
    folder = model.folder if isinstance(model, Detector) else folder_of(model)
    json, results = (Path(path) if path else None for path in (json, results))
    if json and results and json.resolve() == results.resolve():
        raise UserError("--json and --results need a file each.")
    if results and split == "all":
        raise UserError("--results needs one split, since each may number its images anew.")
    inputs = Path(source), *(folder.glob("model.*") if folder else ())
    with (
        claim_file(json, FileKind.METRICS, *inputs),
        claim_file(results, FileKind.RESULTS, *inputs),
    ):
        detector = model if isinstance(model, Detector) else load(str(folder), device=device)
        detector = detector.using(size=size)
        dataset = open_dataset(Path(source), whole=split == "all")
        split = "val" if split == "all" else split
        scored = _to_score(dataset, split, folder)
        dataset = dataset if results else scored  # a results file has every image
        scorable = has_objects(dataset, split)
        if not scorable and (json or not results):
            raise UserError(
                f"The {split} split has no labelled objects, so it has no metrics. "
                "--results FILE alone writes its detections."
            )
        rows = _detect(detector, dataset, split)
        if results:
            images = dataset.split(split)
            write_results(results, rows, images.truth)
            say(f"Wrote {len(rows)} detections for {len(images)} images to {results}")
        if not scorable:
            return None
        rows = rows[np.isin(rows[:, 0], scored.split(split).image_ids)]
        result = summarise(scored, split, rows)
        result = result if threshold is None else result.at(threshold)
        if json:
            write_json(json, result.figures())
            say(f"Wrote the metrics to {json}")
        return result


def _to_score(dataset: Dataset, split: str, model: Path | None) -> Dataset:
    scored = held_out(dataset, split, model)
    if split == "val" and split_was_made(dataset):
        say(
            f"The data names no validation split, so this scores the {len(scored.split(split))} "
            "images that training holds out. If the model never saw any, use --split all."
        )
    return scored


def _detect(detector: Detector, dataset: Dataset, split: str) -> np.ndarray:
    if unknown := [name for name in dataset.classes if name not in detector.classes]:
        say(f"The model lacks {len(unknown)} of the dataset's classes, such as {unknown[0]!r}.")
    images = dataset.split(split)
    if (most := most_objects(images)) > detector.card.max_detections:
        say(
            f"An image has {most} objects, and this model gives at most "
            f"{detector.card.max_detections} boxes. Raise max_detections in its model.json."
        )
    say(f"Detecting with {detector.describe()}.")
    with progress("Detecting", len(images)) as bar:
        return detect_split(detector, dataset, split, advance=bar.advance)
