"""What must hold before long work starts: of the storage, the tracking server and the cluster."""

import platform
import time
import uuid
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from pipeline.addresses import tracking_server
from pipeline.cluster import Node, live_nodes, node_with, nodes, on_node, trial_share, worker_share
from pipeline.installed import training_code
from pipeline.outages import insist
from pipeline.project import Project
from pipeline.store import Store
from scnet.errors import UserError

ANSWER_SECONDS = 120
# A server that answered this lately is in an outage, which is waited for, and no mistake.
_LATELY, _PATIENCE = 600, 120


def check_tracking(project: Project) -> None:
    if not (server := tracking_server()):
        return
    from mlflow.exceptions import MlflowException

    from pipeline.tracking import connect

    seen, client = _seen(project), connect(project.root)
    lately = seen.exists() and time.time() - seen.stat().st_mtime < _LATELY
    patience = _PATIENCE if lately and seen.read_text() == server else 0
    try:
        insist(lambda: client.get_experiment_by_name(project.params.name), server, patience)
    except MlflowException as error:
        raise UserError(
            f"The tracking server {server} refuses us ({error.error_code}). Check "
            "MLFLOW_TRACKING_URI, MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        ) from None
    note_tracking(project)


def note_tracking(project: Project) -> None:
    """Remember that the tracking server has just answered."""
    if server := tracking_server():
        Store(str(_seen(project))).write(server.encode())


def _seen(project: Project) -> Path:
    return project.root / ".scnet" / "tracking-server"


def check_storage(project: Project) -> None:
    if project.params.cluster.storage:
        _probe(project.storage.state).remove()


def check_cluster(project: Project) -> None:
    """Needs a connection to Ray."""
    cluster, timing = project.params.cluster, project.params.timing
    worker_share(nodes(), cluster.workers, most=1)
    trial_share(nodes(), cluster.trial_workers)
    if timing.node:
        node_with(timing.node)
    ours = _versions()
    for node, (theirs, problem) in _ask_nodes(project.storage.state):
        if differing := [name for name in ours if theirs[name] != ours[name]]:
            raise UserError(
                f"{node} has {differing[0]} {theirs[differing[0]]}, and this machine has "
                f"{ours[differing[0]]}. Install the same versions on every node."
            )
        if problem and cluster.storage:
            raise UserError(
                f"{node} cannot use cluster.storage: {problem}. Give every node the same mount, "
                "or the bucket's credentials before `ray start`."
            )
        if problem:
            raise UserError(
                f"{node} does not share the folder {project.root}. Set cluster.storage in "
                "params.yaml to an s3:// address, or to a path that every node mounts."
            )


def all_nodes_share(folder: Path, *others: Path) -> bool:
    """Whether every node can write in `folder`, and has the `others`."""
    return not any(problem for _, (_, problem) in _ask_nodes(Store(str(folder)), *others))


def _probe(store: Store) -> Store:
    probe = store / f".probe-{uuid.uuid4().hex}"
    try:
        (probe / "asked").write(b"")
    except OSError as error:
        raise UserError(
            f"Cannot write to the storage: {error}. Check cluster.storage, and for S3 that the "
            "bucket exists, the credentials and AWS_ENDPOINT_URL."
        ) from None
    return probe


def _ask_nodes(store: Store, *paths: Path) -> list[tuple[Node, tuple[dict[str, str], str]]]:
    import ray

    probe, answers = _probe(store), []
    try:
        asked = [(node, on_node(node, _inspect).remote(probe, paths)) for node in live_nodes()]
        for node, answer in asked:
            try:
                answers.append((node, ray.get(answer, timeout=ANSWER_SECONDS)))
            except ray.exceptions.GetTimeoutError:
                answers.append((node, (_versions(), f"no answer in {ANSWER_SECONDS} seconds")))
            except ray.exceptions.RayError as error:
                if node in live_nodes():  # one that has just gone is no reason to stop
                    cause = str(error).strip().splitlines()[-1]
                    raise UserError(
                        f"{node} cannot run scnet: {cause} Install scnet[all] on every node."
                    ) from None
    finally:
        with suppress(OSError):
            probe.remove()
    return answers


def _inspect(probe: Store, paths: tuple[Path, ...]) -> tuple[dict[str, str], str]:
    """On a node: its versions, and what it cannot reach."""
    try:
        if (probe / "asked").read() is None or not all(path.exists() for path in paths):
            return _versions(), "it does not see the files that are there"
        (probe / f"answered-{uuid.uuid4().hex}").write(b"")
    except OSError as error:
        return _versions(), str(error)
    return _versions(), ""


def _versions() -> dict[str, str]:
    return {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "scnet code": training_code(),
        "torch": metadata.version("torch").partition("+")[0],  # a head may have the CPU build
    }
