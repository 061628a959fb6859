"""MLflow: where it keeps a project's runs, and the runs themselves."""

import math
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Metric, Param

from pipeline import logs

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"


def connect(root: Path) -> mlflow.MlflowClient:
    """Point MLflow at the SQLite file in `root`, unless `MLFLOW_TRACKING_URI` names a store."""
    logs.divert()
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    mlflow.set_tracking_uri(uri or f"sqlite:///{root.resolve() / DATABASE}")
    if not uri:  # set_tracking_uri exports it, and it would then pass for the user's choice
        os.environ.pop("MLFLOW_TRACKING_URI", None)
    return mlflow.MlflowClient()


class Tracker:
    """Writes the runs of one experiment. Only the driver has one, since SQLite takes one writer."""

    def __init__(self, root: Path, experiment: str, dataset_fingerprint: str) -> None:
        self.client = connect(root)
        self.experiment_id = self._experiment(root, experiment)
        self._tags = {"scnet.dataset": dataset_fingerprint}
        if commit := _git_commit(root):
            self._tags["mlflow.source.git.commit"] = commit

    def _experiment(self, root: Path, name: str) -> str:
        if found := self.client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id
        served = self.client.tracking_uri.startswith(("http", "databricks"))
        artifacts = None if served else (root.resolve() / ARTIFACTS).as_uri()
        return self.client.create_experiment(name, artifacts)

    def start(
        self,
        name: str,
        key: str,
        params: Mapping[str, Any],
        parent: str | None = None,
        *,
        extend: bool = False,
    ) -> str:
        """The id of a run for the work with this `key`, a digest.

        Resumed work goes on in its earlier run. A finished run goes on only with `extend`.
        """
        query = f"tags.`scnet.key` = '{key}'"
        if not extend:
            query += " and attributes.status != 'FINISHED'"
        for earlier in self.client.search_runs([self.experiment_id], query, max_results=1):
            self.client.update_run(earlier.info.run_id, "RUNNING")
            return earlier.info.run_id
        tags = self._tags | {"scnet.key": key} | ({"mlflow.parentRunId": parent} if parent else {})
        run_id = self.client.create_run(self.experiment_id, tags=tags, run_name=name).info.run_id
        self.client.log_batch(run_id, params=[Param(k, str(v)) for k, v in params.items()])
        return run_id

    @contextmanager
    def run(
        self, name: str, key: str, params: Mapping[str, Any], parent: str | None = None
    ) -> Iterator[str]:
        """`start`, and record how the block ended."""
        run_id, status = self.start(name, key, params, parent), "FAILED"
        try:
            yield run_id
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self.end(run_id, status)

    def end(self, run_id: str, status: str) -> None:
        self.client.set_terminated(run_id, status)

    def log(self, run_id: str, metrics: Mapping[str, Any], step: int = 0) -> None:
        """Add a point to the curve of each finite number in `metrics`."""
        now = int(time.time() * 1000)
        points = [
            Metric(name, float(value), now, step)
            for name, value in metrics.items()
            if isinstance(value, int | float) and math.isfinite(value)
        ]
        self.client.log_batch(run_id, metrics=points)


def _git_commit(root: Path) -> str | None:
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return None
