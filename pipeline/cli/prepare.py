"""`scnet prepare`: check a dataset and pack it for training."""

from pathlib import Path
from typing import Annotated

import typer

from scnet.data.limits import LOSS_SHARE


def prepare(
    source: Annotated[
        Path, typer.Argument(help="A dataset's folder or archive, or its label file or data.yaml.")
    ],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    layout: Annotated[
        str | None,
        typer.Option(help="coco, yolo, voc, cvat, labelme, labelstudio, csv or folders."),
    ] = None,
    size: Annotated[
        int, typer.Option(min=32, help="The training resolution at which to report box sizes.")
    ] = 640,
    ray: Annotated[
        bool | None, typer.Option("--ray/--no-ray", help="Pack on Ray Data. Default: if large.")
    ] = None,
    max_loss: Annotated[
        float, typer.Option(min=0, max=1, help="The share of the labels that may be left out.")
    ] = LOSS_SHARE,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another source's prepared data in --out.")
    ] = False,
) -> None:
    """Check a dataset, repair what is safe to repair, and pack it for training.

    Example: scnet prepare ~/data/aquarium --out prepared --size 416
    """
    from pipeline.cluster.ray_data import prepare_dataset
    from scnet.data.shards import MANIFEST
    from scnet.data.summary import SHEET, SUMMARY, describe
    from scnet.files import read_json
    from scnet.outputs import claim_folder
    from scnet.training.defaults import tiles_of
    from scnet.training.recipe import Recipe

    with claim_folder(out, MANIFEST, source, overwrite=overwrite):
        dataset = prepare_dataset(source, out, layout=layout, use_ray=ray, max_loss=max_loss)
    summary = read_json(out / SUMMARY)
    tiles = tiles_of(Recipe(), dataset) if "train" in dataset.splits else ()
    print(*describe(dataset, summary, size, *tiles[:1]), sep="\n")
    print(f"Prepared {source} ({summary['layout']} layout) in {out}.")
    print(f"Look at {out / SHEET} to check that the labels were read as you meant them.")
