"""`scnet table`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scnet.errors import UserError
from scnet.model.card import RuntimeName
from scnet.outputs import claim_folder
from scnet.progress import say


def table(
    preset: Annotated[str, Argument(help="table1, table2, table3, or your own in conf/search/.")],
    source: Annotated[Path, Argument(help="A dataset in any supported layout, or a prepared one.")],
    out: Annotated[Path, Option(help="The folder for the table, its models and MLflow's file.")],
    seeds: Annotated[int, Option(min=1, help="Runs of each row, for the spread.")] = 1,
    runtime: Annotated[RuntimeName, Option(help="What FPS is timed in.")] = "torch",
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A change to every row, such as epochs=10."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a table of other data or settings in --out.")
    ] = False,
) -> None:
    """Rerun a table of the paper. Run it again to resume, or to add seeds.

    Example: scnet table table1 data/cells --out tables --seeds 3 --set model.width=0.25
    --set size=192 --set epochs=10
    """
    from pipeline import logs
    from pipeline.config.table import read_table
    from scnet.config.presets import assignments, load_preset
    from scnet.data.prepare import open_dataset
    from scnet.files import check_replaceable

    values = load_preset("search", preset)
    if "rows" not in values:
        raise UserError(f"The preset {preset!r} is a search, not a table. `dvc repro` runs it.")
    reduction = ("--set", assignments(changes or ()))
    rows = read_table(values, f"conf/search/{preset}.yaml", reduction, seeds)
    root = out.resolve()
    check_replaceable(root / preset, "study.json")
    dataset = open_dataset(source)
    if dataset.kind != "detection":
        raise UserError(f"{source} holds class folders, and a table needs boxes.")
    logs.log_to(root / ".scnet" / "scnet.log")

    from pipeline.cluster.storage import Storage
    from pipeline.config.params import Params, Release
    from pipeline.search.study import StudyContext
    from pipeline.tables.run import run_table

    storage, data = Storage.at(root / ".scnet" / "state"), dataset.path.resolve()
    context = StudyContext(root, storage, data, Params("tables", release=Release(runtime)))
    with claim_folder(root / preset, "study.json", source, changes, overwrite=overwrite):
        run_table(rows, context, root / preset)
    say(f"Wrote table.md, table.json and the models to {out / preset}")
