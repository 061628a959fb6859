"""Train the base detector, from the pretrained backbone if there is one."""

from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from pipeline.training.rescore import apply_nms
from pipeline.training.tracked import train_stage
from scnet.progress import say


def run(project: Project) -> None:
    config = make_plan(project).train
    start = None if (project.backbone / "off.json").exists() else project.backbone
    train_stage(project, "train", config, project.dataset, start, project.trained)
    apply_nms(project.trained, config.recipe, project.dataset)
    say(f"Wrote the detector to {project.trained}")
