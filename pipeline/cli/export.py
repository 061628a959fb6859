"""`scnet export`."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.model.card import CARD, ExportFormat
from scnet.outputs import claim_folder
from scnet.progress import say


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
    from pipeline.release.registry import resolve_model
    from scnet.data.prepare import open_dataset
    from scnet.inference.export import check_export
    from scnet.inference.export import export as export_model

    folder = resolve_model(model, trained=True)
    check_export(folder, out)
    with claim_folder(out, CARD, Path(model), overwrite=overwrite):
        calibration = open_dataset(int8).split("train") if int8 else None
        say("Calibrating and exporting." if int8 else "Exporting.")
        difference = export_model(folder, out, format, calibration)
    say(f"Checked against PyTorch: {difference}.")
    say(f"Wrote the {'INT8 ' if int8 else ''}{format} model to {out}")
