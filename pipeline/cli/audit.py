"""`scnet audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import scnet
from pipeline.cli.options import Device


def audit(
    source: Annotated[Path, Argument(help="A dataset in any supported layout, or a prepared one.")],
    out: Annotated[Path, Option(help="The folder for index.html and suspects.json.")],
    minutes: Annotated[float | None, Option(help="The length. Default: 5.")] = None,
    epochs: Annotated[
        float | None, Option(help="Each judge's training, in passes over its data.")
    ] = None,
    model: Annotated[
        str | None, Option(help="The judges' network. Default: that of --from, or else sc-nano.")
    ] = None,
    start: Annotated[
        str | None,
        Option("--from", help="The judges' start. Images that it trained on are not audited."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any setting of the recipe, or model.KEY."),
    ] = None,
    device: Device = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another dataset's audit in --out.")
    ] = False,
) -> None:
    """Rank the labels that are most likely to be wrong, and show them on one page.

    Example: scnet audit data/cells --out audit --minutes 5
    """
    from scnet.config.presets import assignments

    scnet.audit(
        source, out, minutes=minutes, epochs=epochs, model=model, from_=start, device=device,
        overwrite=overwrite, settings=assignments(changes or ()),
    )  # fmt: skip
