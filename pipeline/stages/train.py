"""Train the base detector, from the pretrained backbone if there is one."""

from pipeline.plan import make_plan
from pipeline.project import Project
from pipeline.tracked import train_stage
from scnet.progress import say


def run(project: Project) -> None:
    layers = make_plan(project).train
    start = None if (project.backbone / "off.json").exists() else project.backbone
    train_stage(project, "train", layers, project.dataset, start, project.trained)
    say(f"Wrote the detector to {project.trained}")
