"""The connection to Ray, and how its resources are shared out."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from pipeline import logs
from scnet.errors import UserError
from scnet.offline import SWITCHES

# More cores than this do little for one small trial, and would do more for another.
CORES_PER_TRIAL = 4

_TUNING = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",  # each report of a worker waits for the next check
    # Tune's own handler would end a search on Ctrl-C as if its budget were spent.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_worker_niceness": "0",  # or any other busy program starves a run that goes by the clock
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one process less: nobody drains this node
    "RAY_TRAIN_METRICS_ENABLED": "0",  # they are for the dashboard
}


def is_private() -> bool:
    """Whether `connected` starts a Ray of its own."""
    return os.environ.get("RAY_ADDRESS", "") in ("", "local")


@contextmanager
def connected() -> Iterator[None]:
    """Attach to the cluster at `RAY_ADDRESS`, or run a private Ray on loopback for the block."""
    import ray

    if ray.is_initialized():
        yield
        return
    defaults = _TUNING | (_PRIVATE if is_private() else {})
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    logs.divert()
    try:
        if is_private():
            _start_local()
        else:
            _attach(os.environ["RAY_ADDRESS"])
        logs.divert()  # ray.init removes the handlers of its logger
        yield
    finally:
        ray.shutdown()


def _start_local() -> None:
    import ray
    from ray._private import node, ray_constants

    with ExitStack() as changes:
        # Without a dashboard, the API server's one job is usage statistics. It asks the clouds'
        # metadata addresses even when those are off, and Ray has no switch for it.
        changes.enter_context(patch.object(node.Node, "start_api_server"))
        # Ray reads this variable on import, which may have come before we set it.
        listens = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] != "0"
        changes.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", listens))
        ray.init("local", include_dashboard=False, configure_logging=False, log_to_driver=False)


def _attach(address: str) -> None:
    import ray

    switches = {name: os.environ[name] for name in SWITCHES}
    try:
        ray.init(
            address,
            configure_logging=False,
            log_to_driver=False,
            runtime_env={"env_vars": switches},
        )
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from None


@dataclass(frozen=True)
class Share:
    """`count` processes that run at once, and what each reserves."""

    count: int
    cpus: float
    gpus: int

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}


def nodes() -> list[dict[str, float]]:
    """The resources of each live node of the connected cluster."""
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def worker_share(nodes: list[dict[str, float]], workers: int | None, most: int) -> Share:
    """The workers of one run: one a GPU, or else one a node, unless `workers` gives the count.

    `most` caps the count that we choose, since a worker needs at least one image of each batch.
    """
    if gpu_nodes := [node for node in nodes if node.get("GPU")]:
        gpus = int(sum(node["GPU"] for node in gpu_nodes))
        if workers is not None and workers > gpus:
            raise UserError(f"{workers} workers need as many GPUs, and the cluster has {gpus}.")
        cpus = min(node.get("CPU", 0) // node["GPU"] for node in gpu_nodes)
        return Share(workers or min(gpus, most), cpus, 1)
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU")]
    count = workers or min(len(cores), most)
    for cpus in range(max(cores, default=0), 0, -1):
        if sum(available // cpus for available in cores) >= count > 0:
            return Share(count, cpus, 0)
    raise UserError(f"{count or 1} workers need as many cores, and the cluster has {sum(cores)}.")


def trial_share(nodes: list[dict[str, float]]) -> Share:
    """The trials that run at once: one a GPU, or else one for every few cores of a node."""
    if any(node.get("GPU") for node in nodes):
        return worker_share(nodes, None, int(sum(node.get("GPU", 0) for node in nodes)))
    slots = [max(int(node["CPU"]) // CORES_PER_TRIAL, 1) for node in nodes if node.get("CPU")]
    return worker_share(nodes, sum(slots), sum(slots))
