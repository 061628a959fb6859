"""Checks of the tracking server, the storage and the cluster, made before a stage starts."""

import time
from pathlib import Path

from pipeline.cluster.checks import check_gpus, check_nodes, check_writable
from pipeline.cluster.resources import node_with, nodes, trial_resources, worker_resources
from pipeline.cluster.storage import StoragePath
from pipeline.cluster.waiting import wait_for_nodes
from pipeline.project.folder import Project
from pipeline.tracking.addresses import tracking_server
from pipeline.tracking.outages import describe_refusal, wait_out_outage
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
    seconds = _WAIT_SECONDS if lately and seen.read_text("utf-8") == server else 0
    try:
        wait_out_outage(lambda: client.get_experiment_by_name(project.params.name), seconds)
    except MlflowException as error:
        raise UserError(describe_refusal(server, error.message, error.error_code)) from None
    note_tracking(project)


def note_tracking(project: Project) -> None:
    """Remember that the tracking server has just answered."""
    if server := tracking_server():
        StoragePath(str(_seen(project))).write(server.encode())


def _seen(project: Project) -> Path:
    return project.root / ".scnet" / "tracking-server"


def check_storage(project: Project) -> None:
    if project.params.cluster.storage:
        check_writable(project.storage.state)


def check_cluster(project: Project) -> None:
    """Needs a connection to Ray."""
    cluster, timing = project.params.cluster, project.params.timing

    def check_size() -> None:
        worker_resources(nodes(), cluster.workers, most=1)
        trial_resources(nodes(), cluster.trial_workers)
        if timing.node:
            node_with(timing.node)

    wait_for_nodes(check_size, cluster.wait_minutes)
    check_nodes(project.storage.state, None if cluster.storage else project.root)
    check_gpus()
