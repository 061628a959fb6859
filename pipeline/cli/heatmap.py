"""`scnet heatmap`."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.progress import say

MOST_PIXELS = 2560  # of the longest side at the network


def heatmap(
    model: Annotated[str, typer.Argument(help="A trained model's folder, or models:/NAME@ALIAS.")],
    image: Annotated[Path, typer.Argument(help="An image file.")],
    out: Annotated[Path, typer.Option(help="The picture to write: PNG, JPEG or WebP.")],
) -> None:
    """Draw where a network looks: heat maps of P3-P5 and F3-F5 (the paper's Figure 8).

    Example: scnet heatmap model/ street.jpg --out heat.png
    """
    from pipeline.release.registry import resolve_model
    from scnet.evaluation import sheet
    from scnet.inference.pictures import as_array
    from scnet.model.card import read_card

    with sheet.claim(out, [image]):
        folder = resolve_model(model, trained=True)
        pixels = as_array(image, read_card(folder).pixel_range)

        from scnet.evaluation.heatmap import heat_sheet
        from scnet.model.weights import load_network

        network, card = load_network(folder)
        size = card.size
        if card.tiles:  # the whole image at a tile's scale, as far as memory allows
            size = min(max(round(size * max(pixels.shape) / card.tiles[0]), 32), MOST_PIXELS)
        sheet.save(out, heat_sheet(network, pixels, size))
    say(f"Wrote the heat maps to {out}")
