"""`scnet evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scnet.errors import UserError
from scnet.files import read_json, write_json
from scnet.outputs import FileKind, claim_file
from scnet.progress import progress, say

if TYPE_CHECKING:
    from scnet.evaluation.evaluate import Evaluation


def evaluate(
    model: Annotated[str, typer.Argument(help="A model folder, or models:/NAME@ALIAS.")],
    source: Annotated[Path, typer.Argument(help="A dataset in any supported layout.")],
    split: Annotated[str, typer.Option(help="train, val, test, or all for every image.")] = "val",
    json: Annotated[Path | None, typer.Option(help="Write the metrics to this file.")] = None,
    results: Annotated[
        Path | None,
        typer.Option(help="Write the detections as a COCO results file. Needs no labels."),
    ] = None,
) -> None:
    """Score a model on a split of a dataset, with COCO's metrics.

    Example: scnet evaluate model/ dataset/ --json metrics.json
    """
    from pipeline.release.registry import resolve_model

    folder = resolve_model(model)
    if json and results and json.resolve() == results.resolve():
        raise UserError("--json and --results need a file each.")
    if results and split == "all":
        raise UserError("--results needs one split, since each may number its images anew.")
    inputs = source, *folder.glob("model.*")
    with (
        claim_file(json, FileKind.METRICS, *inputs),
        claim_file(results, FileKind.RESULTS, *inputs),
    ):
        _evaluate(folder, source, split, json, results)


def _evaluate(
    folder: Path, source: Path, split: str, json: Path | None, results: Path | None
) -> None:
    import numpy as np

    from scnet.data.held_out import held_out
    from scnet.data.prepare import open_dataset
    from scnet.data.summary import SUMMARY
    from scnet.evaluation.evaluate import detect_split, has_objects, summarise
    from scnet.evaluation.limits import most_objects
    from scnet.evaluation.results import write_results
    from scnet.inference.detector import load

    detector, dataset = load(folder), open_dataset(source, whole=split == "all")
    split = "val" if split == "all" else split
    scored = held_out(dataset, split, detector.folder)
    dataset = dataset if results else scored  # a results file has every image
    if split == "val" and "split_made" in read_json(dataset.path / SUMMARY)["repair_counts"]:
        say(
            f"The data names no validation split, so this scores the {len(scored.split(split))} "
            "images that training holds out. If the model never saw any, use --split all."
        )
    scorable = has_objects(dataset, split)
    if not scorable and (json or not results):
        raise UserError(
            f"The {split} split has no labelled objects, so it has no metrics. "
            "--results FILE alone writes its detections."
        )
    if unknown := [name for name in dataset.classes if name not in detector.classes]:
        say(f"The model lacks {len(unknown)} of the dataset's classes, such as {unknown[0]!r}.")

    images = dataset.split(split)
    if (most := most_objects(images)) > detector.card.max_detections:
        say(
            f"An image has {most} objects, and this model gives at most "
            f"{detector.card.max_detections} boxes. Raise max_detections in its model.json."
        )
    with progress("Detecting", len(images)) as bar:
        rows = detect_split(detector, dataset, split, advance=bar.advance)
    if scorable:
        of_scored = np.isin(rows[:, 0], scored.split(split).image_ids)
        _show(summarise(scored, split, rows[of_scored]), json)
    if results:
        write_results(results, rows, images.truth)
        say(f"Wrote {len(rows)} detections for {len(images)} images to {results}")


def _show(result: Evaluation, json: Path | None) -> None:
    from scnet.evaluation.text import class_table, summary_table

    metrics = result.metrics
    print(class_table(result.class_ap), summary_table(metrics), sep="\n\n")
    print(
        f"\nBest F1 {metrics['f1']:.3f} at threshold {result.threshold:.3f}: "
        f"precision {metrics['precision']:.3f}, recall {metrics['recall']:.3f}"
    )
    if json:
        write_json(json, {**metrics, "threshold": result.threshold, "class_ap": result.class_ap})
        say(f"Wrote the metrics to {json}")
