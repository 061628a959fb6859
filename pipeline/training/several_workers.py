"""`scnet train --workers N`: one run on Ray Train, outside a project."""

from pathlib import Path
from typing import Any

from pipeline import logs
from pipeline.cluster.checks import all_nodes_share
from pipeline.cluster.connection import connected, is_private
from pipeline.cluster.storage import Storage
from pipeline.config.params import Cluster
from pipeline.training.inputs import input_folders
from pipeline.training.job import TrainingJob
from pipeline.training.ray_train import train_on_ray
from scnet.errors import UserError
from scnet.training.run import Run


def train_with_workers(run: Run, out: Path, states: Path, workers: int) -> dict[str, Any]:
    logs.log_to(logs.user_log())
    job = TrainingJob.of(run, run.fingerprint, Storage.at(states))
    with connected():
        if not is_private() and not all_nodes_share(states, *input_folders(job.run)):
            raise UserError(
                f"Every node needs {run.dataset} and {out.parent} at those paths. Without a "
                "shared disk, use a project with cluster.storage."
            )
        train_on_ray([job], Cluster(workers))
    metrics = job.metrics()
    job.fetch_model(out)
    return metrics
