"""`scnet plot`."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.errors import UserError
from scnet.outputs import FileKind, claim_file
from scnet.progress import say


def plot(
    out: Annotated[Path, typer.Option(help="The plot to write: PNG, SVG or PDF.")],
    points: Annotated[
        list[Path] | None,
        typer.Argument(help="reports/frontier.json, or any JSON list of name, ap and latency_ms."),
    ] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Add the detectors of the paper's Table 4.")
    ] = False,
) -> None:
    """Plot accuracy against speed (the paper's Figure 10).

    Example: scnet plot reports/frontier.json --published --out tradeoff.png
    """
    if not points and not published:
        raise UserError("There is nothing to plot. Name a file of points, or add --published.")

    from scnet.evaluation.tradeoff import plot_tradeoff, read_points

    measured = [point for path in points or () for point in read_points(path)]
    with claim_file(out, FileKind.PICTURES):
        plot_tradeoff(out, measured, with_published=published)
    say(f"Wrote the plot to {out}")
