"""Share out `minutes` among the later stages, and say what they will do.

Only a project with a time budget has this stage.
"""

import torch

from pipeline.budget.announcement import announce
from pipeline.budget.choice import Planner
from pipeline.cluster.connection import is_private
from pipeline.cluster.resources import nodes
from pipeline.project.allocation import ALLOCATION, Allocation, write_allocation
from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from pipeline.project.shared_state import write_state
from pipeline.start import starting_model
from scnet.files import staged_folder
from scnet.machine import machine_cores
from scnet.progress import say


def run(project: Project) -> None:
    parent = starting_model(project)
    own = [{"CPU": float(machine_cores()), "GPU": float(torch.cuda.device_count())}]
    planner = Planner(project, own if is_private() else nodes(), parent)
    with staged_folder(project.budget, ALLOCATION) as folder:
        write_allocation(folder, planner.allocate() if project.params.minutes else Allocation())
        write_state(folder, project.storage, planner.memo.jobs)
    if not project.params.minutes:
        return say("There is no time budget, so each stage has its own length.")
    for line in announce(make_plan(project, parent), project.params.own_lengths()):
        say(line)
