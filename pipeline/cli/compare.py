"""`scnet compare`."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.errors import UserError
from scnet.progress import say

MAX_IMAGES = 24


def compare(
    left: Annotated[str, typer.Argument(help="A model folder, or models:/NAME@ALIAS.")],
    right: Annotated[str, typer.Argument(help="The model to show beside it.")],
    images: Annotated[list[Path], typer.Argument(help=f"Up to {MAX_IMAGES} image files.")],
    out: Annotated[Path, typer.Option(help="The picture to write: PNG, JPEG or WebP.")],
    threshold: Annotated[
        float | None, typer.Option(help="The lowest score to draw. Default: each model's own.")
    ] = None,
) -> None:
    """Draw two models' detections side by side (the paper's Figure 9).

    Example: scnet compare scnet/ control/ street.jpg field.jpg --out compare.png
    """
    from scnet.api.loading import load
    from scnet.evaluation import sheet
    from scnet.evaluation.compare import comparison_sheet

    if len(images) > MAX_IMAGES:
        raise UserError(f"One picture holds up to {MAX_IMAGES} images, not {len(images)}.")
    with sheet.claim(out, images):
        detectors = [(name, load(name)) for name in (left, right)]
        sheet.save(out, comparison_sheet(detectors, images, threshold))
    say(f"Wrote the comparison to {out}")
