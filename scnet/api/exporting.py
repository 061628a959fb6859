"""`scnet.export`."""

from pathlib import Path

from scnet.api.loading import Model, Source, folder_of
from scnet.data.prepare import open_dataset
from scnet.errors import UserError, refuse_unknown
from scnet.inference.class_filter import ClassFilter
from scnet.inference.detector import Detector
from scnet.model.card import CARD, ExportFormat, read_card
from scnet.outputs import claim_folder
from scnet.progress import say


def export(
    model: Model,
    out: Source,
    *,
    format: ExportFormat = "openvino",
    int8: Source | None = None,
    overwrite: bool = False,
    **unknown: None,
) -> Path:
    """Export a trained model to the folder `out`, check the export against it, and return `out`.

    Args:
        int8: A dataset. The export is quantised, on its training images.
        overwrite: Replace another model's export in `out`.
    """
    from scnet.inference.export import check_export
    from scnet.inference.export import export as write

    refuse_unknown(unknown, export)
    if isinstance(int8, bool):
        raise UserError("int8 takes the dataset to calibrate on, as in int8='data/'.")
    folder, out = folder_of(model, trained=True), Path(out)
    check_export(folder, out)
    card = read_card(folder)
    plain = card, ClassFilter(card.classes, card.threshold)
    if isinstance(model, Detector) and (model.card, model.filter) != plain:
        raise UserError(
            f"An export takes its settings from {folder / CARD}, and this detector has others. "
            "Set them in that file, and export the folder."
        )
    origin = folder if isinstance(model, Detector) else Path(model)  # an alias may have moved
    with claim_folder(out, CARD, origin, overwrite=overwrite):
        calibration = open_dataset(Path(int8)).split("train") if int8 else None
        say("Calibrating and exporting." if int8 else "Exporting.")
        difference = write(folder, out, format, calibration)
    say(f"Checked against PyTorch: {difference}.")
    say(f"Wrote the {'INT8 ' if int8 else ''}{format} model to {out}")
    return out
