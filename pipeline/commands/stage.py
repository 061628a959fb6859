"""`scnet stage`"""

from importlib import import_module
from typing import Annotated

from typer import Argument

from scnet.errors import UserError, suggest

STAGES = (
    "watch", "prepare", "prepare_pretrain", "pretrain", "train", "search", "finalists", "release",
    "report",
)  # fmt: skip


def stage(name: Annotated[str, Argument(help=f"One of: {', '.join(STAGES)}.")]) -> None:
    """Run one stage of the project in this folder. This is what dvc.yaml calls.

    Example: scnet stage prepare
    """
    from pipeline import logs
    from pipeline.plan import make_plan
    from pipeline.project import Project

    if name not in STAGES:
        raise UserError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    project = Project()
    make_plan(project)  # whichever stage runs first finds a bad setting of any later one
    for needed in project.inputs(name):
        if not needed.exists():
            raise UserError(f"{name} needs {needed}. `dvc repro {name}` makes that first.")
    logs.log_to(project.log)
    module = import_module(f"pipeline.stages.{name}")
    logs.divert()
    module.run(project)
