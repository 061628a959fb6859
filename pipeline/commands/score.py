"""`scnet score`."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.errors import UserError
from scnet.files import write_json
from scnet.progress import say


def score(
    truth: Annotated[Path, typer.Argument(help="Ground truth, as COCO JSON.")],
    detections: Annotated[Path, typer.Argument(help="A COCO results file.")],
    json: Annotated[Path | None, typer.Option(help="Write the metrics to this file.")] = None,
) -> None:
    """Score a COCO results file against ground truth.

    Example: scnet score instances_val2017.json detections.json
    """
    from scnet.evaluation import coco
    from scnet.evaluation.text import summary_table

    if json and json.resolve() in (truth.resolve(), detections.resolve()):
        raise UserError(f"{json} is one of the inputs. Name another file for the metrics.")
    metrics = coco.score(truth, detections)
    print(summary_table(metrics))
    if json:
        write_json(json, metrics)
        say(f"Wrote the metrics to {json}")
