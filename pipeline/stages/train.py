"""Train the base detector, from the project's backbone, a trained model or scratch."""

from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from pipeline.start import starting_model
from pipeline.training.rescore import apply_nms
from pipeline.training.tracked import train_stage
from scnet.progress import say


def run(project: Project) -> None:
    plan = make_plan(project, starting_model(project))
    train_stage(project, "train", plan.train, project.dataset, plan.start, project.trained)
    apply_nms(project.trained, plan.train.recipe, project.dataset)
    say(f"Wrote the detector to {project.trained}")
