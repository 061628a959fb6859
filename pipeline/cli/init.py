"""`scnet init`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scnet.progress import say


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or existing folder.")],
    data: Annotated[
        Path | None, Option(help="Your dataset's folder or archive. Default: the preset's.")
    ] = None,
    preset: Annotated[
        str, Option(help="demo: minutes on a CPU. coco: the paper's full run.")
    ] = "demo",
    pretrain: Annotated[
        Path | None, Option(help="Class folders to pretrain the backbone on.")
    ] = None,
    minutes: Annotated[
        float | None,
        Option(min=0.1, help="The time for the whole pipeline. Default with --data: 20."),
    ] = None,
    latency_budget_ms: Annotated[
        float | None, Option(min=0.001, help="The slowest that a model may be, for one image.")
    ] = None,
) -> None:
    """Make a project that `dvc repro` runs: dvc.yaml, params.yaml and conf/.

    In an existing project, it renews the links to the installed code and upgrades dvc.yaml.
    Run it after cloning or moving a project, or upgrading scnet.

    Example: scnet init cells --data data/cells --minutes 20 --latency-budget-ms 2
    """
    from pipeline.platforms import shell_word
    from pipeline.project.dvc_cli import link_remote
    from pipeline.project.dvc_yaml import add_budget_stage, upgrade_stages
    from pipeline.project.folder import Project
    from pipeline.project.installed import LINKS
    from pipeline.project.scaffold import create_project, settle, upgrade_ignored
    from pipeline.workspace import renew

    if (
        (folder / LINKS).is_dir()
        and preset == "demo"
        and not (data or pretrain or minutes or latency_budget_ms)
    ):
        settle(folder)
        if upgrade_stages(folder) | add_budget_stage(folder):
            say("Upgraded dvc.yaml. Your own stages and settings are kept.")
        link_remote(Project(folder))
        upgrade_ignored(folder)
        renew(Project(folder))
        say(f"{folder} is a project already. Renewed its links to the installed code.")
        return
    create_project(folder, preset, data, pretrain, latency_budget_ms, minutes)
    params = Project(folder).params
    say(f"Made a project in {folder}. Its settings are in params.yaml.")
    if encoder := params.accurate.encoder:
        say(
            f"If the budget has room for sc-dino, its encoder {encoder} (88 MB) will be downloaded "
            "from the Hugging Face hub. To do without, set accurate.encoder to null."
        )
    say(f"To run it, for {params.minutes:g} minutes:" if params.minutes else "To run it:")
    say(f"  cd {shell_word(str(folder))} && dvc repro")
