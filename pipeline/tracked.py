"""A training run of a project: on Ray Train, with its curves in MLflow."""

from pathlib import Path

from pipeline.headline import headline
from pipeline.installed import training_code
from pipeline.job import Job, Progress
from pipeline.layers import Layers
from pipeline.outages import attempt
from pipeline.project import Project
from pipeline.ray_train import train_on_ray
from pipeline.tracking import Tracker
from scnet.data.shards import Dataset
from scnet.files import digest, write_json
from scnet.progress import say
from scnet.training.run import Run

RUN = "run.json"  # beside a model, with the id of its MLflow run


def train_stage(
    project: Project, name: str, layers: Layers, dataset: Path, start: Path | None, out: Path
) -> None:
    """Train a stage's one model. The job is kept, since DVC may never get to push the result."""
    run = Run(dataset, layers.spec, layers.recipe, start)
    job = Job.of(run, f"runs/{digest(run.fingerprint, training_code())}", project.storage)
    run_id = train_tracked(project, name, layers, job)
    job.fetch_model(out)
    write_json(out / RUN, {"run_id": run_id})


def train_tracked(
    project: Project, name: str, layers: Layers, job: Job, parent: str | None = None
) -> str:
    """Bring `job` to its end, and return the id of its MLflow run."""
    tracker = Tracker(project.root, project.params.name, Dataset(job.run.dataset).fingerprint)
    key = job.identity()

    def record(progress: Progress, status: str | None = None) -> str:
        run_id = tracker.start(name, key, layers.values(), parent, reopen=not status)
        tracker.log_history(run_id, progress.history)
        if status:
            tracker.end(run_id, status)
        return run_id

    try:
        cluster = project.params.cluster
        metrics = train_on_ray(job, cluster, name, lambda now: attempt(lambda: record(now)))
    except BaseException as error:
        status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
        attempt(lambda: record(Progress(), status))
        raise
    say(f"{name}: {headline(metrics)}")
    return tracker.insist(lambda: record(job.progress(), "FINISHED"))
