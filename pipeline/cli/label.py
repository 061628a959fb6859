"""`scnet label`."""

import signal
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import scnet
from pipeline.cli.options import Classes, Device, class_names


def label(
    model: Annotated[
        str, Argument(help="Any model, or hf:NAME for a detector of the Hugging Face hub.")
    ],
    inputs: Annotated[
        list[str],
        Argument(
            help="Images, videos, folders or globs. Or one camera's index, or one stream's address."
        ),
    ],
    out: Annotated[Path, Option(help="A new folder for the dataset.")],
    format: Annotated[Literal["yolo", "coco"], Option(help="The dataset's layout.")] = "yolo",
    classes: Classes = None,
    threshold: Annotated[
        float | None, Option(help="Keep scores above this. Default: the model's own.")
    ] = None,
    every: Annotated[
        float, Option(help="Seconds between the frames taken from a video or a stream. 0 is all.")
    ] = 1.0,
    seconds: Annotated[
        float | None, Option(help="Stop a camera or a stream after this long.")
    ] = None,
    device: Device = None,
) -> None:
    """Write a model-labelled dataset, to correct in CVAT or Label Studio, or to train on.

    Example: scnet label hf:facebook/detr-resnet-50 yard.mp4 --out yard --classes person,car
    """
    names = class_names(classes)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # it keeps the work too
    try:
        scnet.label(
            model, inputs, out, format=format, classes=names, threshold=threshold, every=every,
            seconds=seconds, device=device,
        )  # fmt: skip
    finally:
        signal.signal(signal.SIGTERM, before)
