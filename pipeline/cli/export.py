"""`scnet export`."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.model.card import ExportFormat


def export(
    model: Annotated[str, typer.Argument(help="A trained model's folder, or models:/NAME@ALIAS.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    format: Annotated[ExportFormat, typer.Option(help="OpenVINO is faster on a CPU.")] = "openvino",
    int8: Annotated[
        Path | None,
        typer.Option(metavar="SOURCE", help="Quantise, on this dataset's training images."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another model's export in --out.")
    ] = False,
) -> None:
    """Export a trained model, and check the export against it.

    Example: scnet export model/ --format openvino --int8 data/ --out exported/
    """
    from scnet.api import exporting

    exporting.export(model, out, format=format, int8=int8, overwrite=overwrite)
