"""A training run of a project: on Ray Train, with its curves in MLflow."""

from pathlib import Path

from pipeline.headline import headline
from pipeline.installed import training_code
from pipeline.layers import Layers
from pipeline.project import Project
from pipeline.ray_train import Report, train_on_ray
from pipeline.tracking import Tracker
from scnet.data.shards import Dataset
from scnet.files import digest
from scnet.progress import say
from scnet.training.run import Run


def train_tracked(
    project: Project,
    name: str,
    layers: Layers,
    dataset: Path,
    start: Path | None,
    out: Path,
    parent: str | None = None,
) -> str:
    """Write the model folder `out`, and return the id of its MLflow run."""
    run = Run(dataset, layers.spec, layers.recipe, start)
    tracker = Tracker(project.root, project.params.name, Dataset(dataset).fingerprint)
    key = digest(run.fingerprint, training_code(), parent)
    with tracker.run(name, key, layers.values(), parent) as run_id:

        def log(report: Report) -> None:
            tracker.log(run_id, report.ranks[0], report.step)

        metrics = train_on_ray(run, out, project.state / "runs", project.params.cluster, name, log)
    say(f"{name}: {headline(metrics)}")
    return run_id
