"""Try other networks and tricks for AP and latency, or run one of the paper's tables."""

from pipeline.plan import make_plan
from pipeline.project import Project
from pipeline.search.run import run_search, run_table
from pipeline.search.study import Setting
from pipeline.search.table import Table
from scnet.progress import say


def run(project: Project) -> None:
    params, search = project.params, make_plan(project).search
    setting = Setting(
        root=project.root,
        storage=project.storage,
        experiment=params.name,
        dataset=project.dataset,
        release=params.release,
        timing=params.timing,
        cluster=params.cluster,
    )
    if isinstance(search, Table):
        run_table(search, setting, project.search)
    else:
        run_search(search, setting, project.trained, params, project.search)
    say(f"Wrote the trials to {project.search}")
