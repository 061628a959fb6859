"""Check the detection data and pack it into shards."""

from pipeline.plan import make_plan
from pipeline.project import Project
from pipeline.sources import check_present, prepare_source
from scnet.progress import say


def run(project: Project) -> None:
    plan = make_plan(project)
    check_present(project.root, plan.data, "data.source")
    if not project.pretrain_dataset.exists():  # say so now, not after a long download
        check_present(project.root, plan.pretrain_data, "pretrain.source")
    data = project.params.data
    prepare_source(project.root, plan.data, project.dataset, "detection", data.layout, data.ray)
    say(f"Wrote the dataset to {project.dataset}")
