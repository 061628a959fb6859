"""Train the base detector, from the pretrained backbone if there is one."""

from pipeline.plan import make_plan
from pipeline.project import Project
from pipeline.tracked import train_tracked
from scnet.files import write_json
from scnet.progress import say


def run(project: Project) -> None:
    layers = make_plan(project).train
    start = None if (project.backbone / "off.json").exists() else project.backbone
    run_id = train_tracked(project, "train", layers, project.dataset, start, project.trained)
    write_json(project.trained / "run.json", {"run_id": run_id})
    say(f"Wrote the detector to {project.trained}")
