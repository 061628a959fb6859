"""`scnet stage`"""

import time
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated

from typer import Argument

from pipeline.stages import STAGES
from scnet.errors import UserError, suggest

_LOCAL = ("release", "report")  # they need no worker


def stage(name: Annotated[str, Argument(help=f"One of: {', '.join(STAGES)}.")]) -> None:
    """Run one stage of the project in this folder. This is what dvc.yaml calls.

    Example: scnet stage prepare
    """
    started = time.monotonic()
    from pipeline.project.folder import Project
    from pipeline.project.ledger import clocked

    if name not in STAGES:
        raise UserError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    with clocked(Project(), name, started):
        _run(name)


def _run(name: str) -> None:
    from pipeline import logs
    from pipeline.cluster.connection import connected, is_private
    from pipeline.project import checks
    from pipeline.project.dvc_cli import link_remote
    from pipeline.project.folder import Project
    from pipeline.project.plan import make_plan
    from pipeline.project.shared_state import restore_state
    from pipeline.workspace import exclusive, prepare_workspace

    project = Project()
    plan = make_plan(project)  # whichever stage runs first finds a bad setting of any later one
    logs.log_to(project.log)
    prepare_workspace(project, name)
    if name == "hash_code":  # it reads only the installed code, so it needs no server or cluster
        return import_module("pipeline.stages.hash_code").run(project)
    for needed in project.inputs(name):
        if not needed.exists():
            raise UserError(f"{name} needs {needed}. `dvc repro {name}` makes that first.")
    checks.check_tracking(project)
    checks.check_storage(project)
    link_remote(project)
    module = import_module(f"pipeline.stages.{name}")
    logs.divert()
    with exclusive(project, plan, name), ExitStack() as connection:
        if not is_private() and (name not in _LOCAL or project.params.timing.node):
            connection.enter_context(connected())
            checks.check_cluster(project)
        module.run(project)
    restore_state(project)  # it only marks the new output as seen
    checks.note_tracking(project)
