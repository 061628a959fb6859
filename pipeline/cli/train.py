"""`scnet train`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pipeline.cli.options import Device


def train(
    source: Annotated[Path, Argument(help="A dataset in any supported layout, or a prepared one.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    model: Annotated[
        str | None, Option(help="A named model. Default: that of --from, or else sc-nano.")
    ] = None,
    recipe: Annotated[str, Option(help="A preset of conf/recipe/.")] = "fast",
    size: Annotated[int | None, Option(help="The input's longest side, in pixels.")] = None,
    epochs: Annotated[float | None, Option(help="The length, in passes over the data.")] = None,
    minutes: Annotated[float | None, Option(help="The length, validation included.")] = None,
    batch: Annotated[int | None, Option(help="Images a step. Default: from the data.")] = None,
    start: Annotated[
        str | None,
        Option("--from", help="A model, a backbone or scratch. Default: the pretrained model."),
    ] = None,
    extra: Annotated[
        list[Path] | None, Option(help="Another labelled dataset to train on.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(help="A folder of images that the teacher guides on.")
    ] = None,
    seed: Annotated[int | None, Option(help="Seeds the weights and the samples.")] = None,
    device: Device = None,
    workers: Annotated[int, Option(min=1, help="More than one train with DDP on Ray Train.")] = 1,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any setting of the recipe, or model.KEY."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another command's model in --out.")
    ] = False,
    report: Annotated[bool, Option(help="Draw curves, confusions and mistakes in --out.")] = True,
) -> None:
    """Train a detector, or with class folders a backbone. Run it again to resume.

    Example: scnet train data/cells --out model --size 256 --minutes 2
    """
    from scnet.api import training
    from scnet.config.presets import assignments

    options = {"size": size, "epochs": epochs, "minutes": minutes, "batch": batch, "seed": seed}
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    training.train(
        source,
        out,
        model=model,
        from_=start,
        recipe=recipe,
        extra=extra or (),
        unlabelled=unlabelled or (),
        device=device,
        workers=workers,
        overwrite=overwrite,
        report=report,
        settings=assignments(changes or ()),
        **given,
    )
