"""Training runs of a project: on Ray Train, with their curves in MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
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


@dataclass(frozen=True)
class Tracked:
    name: str
    layers: Layers
    job: Job


def train_stage(
    project: Project, name: str, layers: Layers, dataset: Path, start: Path | None, out: Path
) -> None:
    """Train a stage's one model. The job is kept, since DVC may never get to push the result."""
    run = Run(dataset, layers.spec, layers.recipe, start)
    job = Job.of(run, f"runs/{digest(run.fingerprint, training_code())}", project.storage)
    (run_id,) = train_tracked(project, name, [Tracked(name, layers, job)])
    say(f"{name}: {headline(job.metrics())}")
    job.fetch_model(out)
    write_json(out / RUN, {"run_id": run_id})


def train_tracked(
    project: Project, title: str, runs: Sequence[Tracked], parent: str | None = None
) -> list[str]:
    """Bring runs on one dataset to their outcomes, and return the ids of their MLflow runs."""
    jobs = [run.job for run in runs]
    tracker = Tracker(project.root, project.params.name, Dataset(jobs[0].run.dataset).fingerprint)
    keys, begun = [job.identity() for job in jobs], list[Job]()

    def record(job: Job, progress: Progress, status: str | None = None) -> str:
        run, key = runs[place := jobs.index(job)], keys[place]
        run_id = tracker.start(run.name, key, run.layers.values(), parent, reopen=not status)
        tracker.log_history(run_id, progress.history)
        if status:
            tracker.end(run_id, status)
        return run_id

    def observe(job: Job, progress: Progress) -> None:
        if job not in begun:
            begun.append(job)
        attempt(partial(record, job, progress))

    def close(job: Job) -> str:
        complete = (job.outcome() or {}).get("status") == "complete"
        return record(job, job.progress(), "FINISHED" if complete else "FAILED")

    try:
        train_on_ray(jobs, project.params.cluster, title, observe)
    except BaseException as error:
        status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
        for job in begun:  # a rerun marks those that had finished
            attempt(partial(record, job, Progress(), status))
        raise
    return [tracker.insist(partial(close, job)) for job in jobs]
