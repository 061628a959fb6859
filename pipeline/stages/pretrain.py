"""Train the backbone as a classifier."""

from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from scnet.files import write_json
from scnet.progress import say


def run(project: Project) -> None:
    plan = make_plan(project)
    if (project.pretrain_dataset / "off.json").exists():
        write_json(project.backbone / "off.json", {"pretraining": False})
        say("Pretraining a backbone is off.")
        return
    from pipeline.training.tracked import train_stage  # takes seconds to import

    dataset = project.pretrain_dataset
    train_stage(project, "pretrain", plan.pretrain, dataset, None, project.backbone)
    say(f"Wrote the backbone to {project.backbone}")
