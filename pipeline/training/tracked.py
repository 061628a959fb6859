"""Runs a project's training jobs on Ray Train, and logs their curves to MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pipeline.project.folder import Project
from pipeline.project.shared_state import write_state
from pipeline.tracking.outages import ignore_outage
from pipeline.tracking.tracker import Tracker
from pipeline.training.job import JobProgress, TrainingJob, job_key
from pipeline.training.ray_train import train_on_ray
from scnet.config.run_config import RunConfig
from scnet.data.shards import Dataset
from scnet.files import write_json
from scnet.progress import say
from scnet.training.headline import headline
from scnet.training.run import Run

RUN = "run.json"  # in a model's folder: the id of its MLflow run


@dataclass(frozen=True)
class TrackedJob:
    name: str
    config: RunConfig
    job: TrainingJob


def train_stage(
    project: Project, name: str, config: RunConfig, dataset: Path, start: Path | None, out: Path
) -> None:
    """Train one model into `out`. The job stays in the storage, so a rerun does not train again."""
    run = Run(dataset, config.spec, config.recipe, start)
    job_name = f"runs/{job_key(run, project.storage)}"
    job = TrainingJob.of(run, job_name, project.storage)
    (run_id,) = train_tracked(project, name, [TrackedJob(name, config, job)])
    say(f"{name}: {headline(job.metrics())}")
    job.fetch_model(out)
    write_json(out / RUN, {"run_id": run_id})
    write_state(out, project.storage, {job_name: "."})


def train_tracked(
    project: Project, title: str, runs: Sequence[TrackedJob], parent: str | None = None
) -> list[str]:
    """Run jobs that share a dataset, and return the ids of their MLflow runs."""
    jobs = [run.job for run in runs]
    tracker = Tracker(project.root, project.params.name, Dataset(jobs[0].run.dataset).fingerprint)
    keys, begun = [job.tracking_key() for job in jobs], list[TrainingJob]()

    def record(job: TrainingJob, progress: JobProgress, status: str | None = None) -> str:
        run, key = runs[place := jobs.index(job)], keys[place]
        run_id = tracker.start(run.name, key, run.config.values(), parent, reopen=not status)
        tracker.log_history(run_id, progress.history)
        if status:
            tracker.end(run_id, status)
        return run_id

    def observe(job: TrainingJob, progress: JobProgress) -> None:
        if job not in begun:
            begun.append(job)
        ignore_outage(partial(record, job, progress))

    def close(job: TrainingJob) -> str:
        complete = (job.outcome() or {}).get("status") == "complete"
        return record(job, job.progress(), "FINISHED" if complete else "FAILED")

    try:
        train_on_ray(jobs, project.params.cluster, title, observe)
    except BaseException as error:
        status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
        for job in begun:  # a rerun corrects the status of those that had finished
            ignore_outage(partial(record, job, JobProgress(), status))
        raise
    return [tracker.retry(partial(close, job)) for job in jobs]
