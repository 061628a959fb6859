"""Try other networks and tricks for AP and latency, or run one of the paper's tables."""

from pipeline.config.table import Table
from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from pipeline.search.run import run_search
from pipeline.search.study import StudyContext
from scnet.progress import say


def run(project: Project) -> None:
    plan = make_plan(project)
    context = StudyContext(project.root, project.storage, project.dataset, plan.params)
    if isinstance(search := plan.search, Table):
        from pipeline.tables.run import run_table  # Tune takes seconds to import

        run_table(search, context, project.search)
    else:
        run_search(search, context, project.trained, project.search)
    say(f"Wrote the trials to {project.search}")
