"""Connects to MLflow, and writes a project's runs."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import mlflow
from mlflow.entities import Metric, Param

from pipeline import logs
from pipeline.experiments import home_of
from pipeline.tracking import outages
from pipeline.tracking.addresses import tracking_server
from pipeline.tracking.local_store import ARTIFACTS, local_database, relocate

if TYPE_CHECKING:
    from scnet.training.state import LogEntry

T = TypeVar("T")

_SWITCHES = {
    # MLflow would block for four minutes on each request. We retry by ourselves.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def connect(root: Path) -> mlflow.MlflowClient:
    """Point MLflow at the SQLite file in `root`, unless `MLFLOW_TRACKING_URI` names a store."""
    logs.divert()
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)
    uri = tracking_server() or os.environ.get("MLFLOW_TRACKING_URI")
    if database := local_database(root):
        relocate(database)
    mlflow.set_tracking_uri(f"sqlite:///{database}" if database else str(uri))
    # set_tracking_uri exports its argument, which would then look like the user's setting.
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    if uri:
        os.environ["MLFLOW_TRACKING_URI"] = uri
    return mlflow.MlflowClient()


class Tracker:
    """Writes the runs of one experiment. Only the driver has one, since SQLite takes one writer.

    `start` and `log_history` are idempotent, so they can be retried after a failure.
    """

    def __init__(self, root: Path, experiment: str, dataset_fingerprint: str) -> None:
        self.client, self._root, self._experiment = connect(root), root, experiment
        self._tags = {"scnet.dataset": dataset_fingerprint}
        if commit := git_commit(root):
            self._tags["mlflow.source.git.commit"] = commit
        self._runs: dict[str, str] = {}
        self._steps: dict[str, set[int]] = {}

    @cached_property
    def experiment_id(self) -> str:
        if found := self.client.get_experiment_by_name(self._experiment):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id
        served = self.client.tracking_uri.startswith(("http", "databricks"))
        artifacts = None if served else (home_of(self._root) / ARTIFACTS).as_uri()
        return self.client.create_experiment(self._experiment, artifacts)

    def retry(self, action: Callable[[], T]) -> T:
        return outages.wait_out_outage(action)

    def start(
        self,
        name: str,
        key: str,
        params: Mapping[str, Any],
        parent: str | None = None,
        *,
        reopen: bool = True,
    ) -> str:
        """The id of the run that is tagged with `key`. The run is created if there is none."""
        if key not in self._runs:
            query = f"tags.`scnet.key` = '{key}'"
            if earlier := self.client.search_runs([self.experiment_id], query, max_results=1):
                run = earlier[0]
                if reopen:
                    self.client.update_run(run.info.run_id, "RUNNING")
            else:
                tags = {"scnet.key": key} | ({"mlflow.parentRunId": parent} if parent else {})
                run = self.client.create_run(self.experiment_id, None, self._tags | tags, name)
            new = [Param(k, str(v)) for k, v in params.items() if k not in run.data.params]
            self.client.log_batch(run.info.run_id, params=new)
            self._runs[key] = run.info.run_id
        return self._runs[key]

    def end(self, run_id: str, status: str) -> None:
        if self.client.get_run(run_id).info.status != status:  # or its end time would move
            self.client.set_terminated(run_id, status)

    def note(self, run_id: str, metrics: Mapping[str, Any]) -> None:
        """Log final metrics, skipping any that the run already has with the same value."""
        known = self.client.get_run(run_id).data.metrics
        self.log(run_id, {name: v for name, v in metrics.items() if known.get(name) != v})

    def log(self, run_id: str, metrics: Mapping[str, Any], step: int = 0) -> None:
        """Add a point to the curve of each finite number in `metrics`."""
        now = int(time.time() * 1000)
        points = [
            Metric(name, float(value), now, step)
            for name, value in metrics.items()
            if isinstance(value, int | float) and math.isfinite(value)
        ]
        self.client.log_batch(run_id, metrics=points)

    def log_history(self, run_id: str, history: Sequence[LogEntry]) -> None:
        """Log the entries whose steps the run does not have yet."""
        known = self._steps.pop(run_id, None)  # after a failure, the server is asked again
        if known is None:
            known = {point.step for point in self.client.get_metric_history(run_id, "loss")}
        for record in history:
            if record.step not in known:
                self.log(run_id, record.metrics, record.step)
                known.add(record.step)
        self._steps[run_id] = known


def git_commit(root: Path) -> str | None:
    """The project's commit. A submitted job has no repository, and reads it from a variable."""
    if submitted := os.environ.get("SCNET_GIT_COMMIT"):
        return submitted
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return None
