"""Checks of the tracking server, the storage and the cluster, made before a stage starts."""

import time
from pathlib import Path

from pipeline.cluster.checks import check_nodes, write_probe
from pipeline.cluster.resources import node_with, nodes, trial_resources, worker_resources
from pipeline.cluster.storage import StoragePath
from pipeline.project.folder import Project
from pipeline.tracking.addresses import tracking_server
from pipeline.tracking.outages import wait_out_outage
from scnet.errors import UserError

# If a silent server answered recently, its address is right and it is in an outage, so we wait.
_RECENT_SECONDS, _WAIT_SECONDS = 600, 120


def check_tracking(project: Project) -> None:
    if not (server := tracking_server()):
        return
    from mlflow.exceptions import MlflowException

    from pipeline.tracking.tracker import connect

    seen, client = _seen(project), connect(project.root)
    lately = seen.exists() and time.time() - seen.stat().st_mtime < _RECENT_SECONDS
    seconds = _WAIT_SECONDS if lately and seen.read_text() == server else 0
    try:
        wait_out_outage(lambda: client.get_experiment_by_name(project.params.name), seconds)
    except MlflowException as error:
        raise UserError(
            f"The tracking server {server} refuses us ({error.error_code}). Check "
            "MLFLOW_TRACKING_URI, MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        ) from None
    note_tracking(project)


def note_tracking(project: Project) -> None:
    """Remember that the tracking server has just answered."""
    if server := tracking_server():
        StoragePath(str(_seen(project))).write(server.encode())


def _seen(project: Project) -> Path:
    return project.root / ".scnet" / "tracking-server"


def check_storage(project: Project) -> None:
    if project.params.cluster.storage:
        write_probe(project.storage.state).remove()


def check_cluster(project: Project) -> None:
    """Needs a connection to Ray."""
    cluster, timing = project.params.cluster, project.params.timing
    worker_resources(nodes(), cluster.workers, most=1)
    trial_resources(nodes(), cluster.trial_workers)
    if timing.node:
        node_with(timing.node)
    check_nodes(project.storage.state, None if cluster.storage else project.root)
