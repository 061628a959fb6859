"""`scnet evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import Device, Size


def evaluate(
    model: Annotated[str, typer.Argument(help="A model folder, or models:/NAME@ALIAS.")],
    source: Annotated[Path, typer.Argument(help="A dataset in any supported layout.")],
    split: Annotated[str, typer.Option(help="train, val, test, or all for every image.")] = "val",
    json: Annotated[Path | None, typer.Option(help="Write the metrics to this file.")] = None,
    results: Annotated[
        Path | None,
        typer.Option(help="Write the detections as a COCO results file. Needs no labels."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="For precision and recall. Default: that of the best F1.")
    ] = None,
    size: Size = None,
    device: Device = None,
) -> None:
    """Score a model on a split of a dataset, with COCO's metrics.

    Example: scnet evaluate model/ dataset/ --json metrics.json
    """
    from scnet.api import evaluating

    result = evaluating.evaluate(
        model,
        source,
        split=split,
        threshold=threshold,
        size=size,
        device=device,
        json=json,
        results=results,
    )
    if result:
        print(result)
