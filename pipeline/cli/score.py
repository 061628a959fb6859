"""`scnet score`."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.files import write_json
from scnet.outputs import FileKind, claim_file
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

    with claim_file(json, FileKind.METRICS, truth, detections):
        metrics = coco.score(truth, detections)
        print(summary_table(metrics))
        if json:
            write_json(json, metrics)
            say(f"Wrote the metrics to {json}")
