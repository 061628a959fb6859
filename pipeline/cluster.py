"""The connection to Ray, and how its resources are shared out."""

import os
import shlex
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

from pipeline import logs
from scnet.errors import UserError
from scnet.offline import SWITCHES

# More cores than this do little for one small trial, and would do more for another. Even on two
# cores, two trials at once take more steps than one after the other.
CORES_PER_TRIAL = 4
_CONNECT_SECONDS = 10

_TUNING = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # the end of a run is seen at the next check
    # A restart may count on a node that is gone, and waits this long for it.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "15",
    # Tune's own handler would end a search on Ctrl-C as if its budget were spent.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # a round's workers start together, not one by one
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
        # Ray gives the interpreter's path to a shell as it is, so a space in it stops every worker.
        python = shlex.quote(sys.executable)
        ray.init(
            "local",
            include_dashboard=False,
            configure_logging=False,
            log_to_driver=False,
            runtime_env={"py_executable": python} if python != sys.executable else None,
        )


def _attach(address: str) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    host, _, port = address.rpartition(":")
    if "://" in address:
        raise UserError(
            "RAY_ADDRESS must be `auto` or HOST:PORT, on a node of the cluster. From another "
            "machine, use `scnet submit --address`."
        )
    switches = {name: os.environ[name] for name in SWITCHES}
    try:
        if host:  # Ray would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(
            address,
            configure_logging=False,
            log_to_driver=False,
            runtime_env={"env_vars": switches},
        )
    except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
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


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    resources: dict[str, float] = field(compare=False)

    def __str__(self) -> str:
        return f"The node {self.address} ({self.id[:8]})"


def live_nodes() -> list[Node]:
    import ray

    alive = (node for node in ray.nodes() if node["Alive"])
    return [Node(n["NodeID"], n["NodeManagerAddress"], n["Resources"]) for n in alive]


def nodes() -> list[dict[str, float]]:
    """The resources of each live node of the connected cluster."""
    return [node.resources for node in live_nodes()]


def node_with(resource: str) -> Node:
    """The same node each time, of those that have `resource`."""
    if having := [node for node in live_nodes() if node.resources.get(resource)]:
        return min(having, key=lambda node: node.id)
    raise UserError(
        f"timing.node: no node has the resource {resource!r}. Start one with "
        f"""`ray start --resources '{{"{resource}": 1}}'`."""
    )


def on_node(node: Node, function: Callable[..., Any]) -> Any:
    """`function` as a task that reserves nothing, so that it never waits behind idle workers."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    place: Any = NodeAffinitySchedulingStrategy(node.id, soft=False)
    return ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=place)(function)


def worker_share(nodes: list[dict[str, float]], workers: int | None, most: int) -> Share:
    """The workers of one run: one a GPU, or else one a node, unless `workers` gives the count.

    `most` caps the count that we choose, since a worker needs at least one image of each batch.
    """
    if gpu_nodes := [node for node in nodes if node.get("GPU")]:
        gpus = int(sum(node["GPU"] for node in gpu_nodes))
        if workers is not None and workers > gpus:
            raise _too_many(workers, "GPUs", gpus)
        cpus = min(node.get("CPU", 0) // node["GPU"] for node in gpu_nodes)
        return Share(workers or min(gpus, most), cpus, 1)
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU")]
    count = workers or min(len(cores), most)
    for cpus in range(max(cores, default=0), 0, -1):
        if sum(available // cpus for available in cores) >= count > 0:
            return Share(count, cpus, 0)
    raise _too_many(count or 1, "cores", sum(cores))


def _too_many(workers: int, kind: str, present: int) -> UserError:
    return UserError(
        f"{workers} workers need as many {kind}, and the cluster has {present}. Add nodes, or "
        "lower cluster.workers, cluster.trial_workers or --workers."
    )


def trial_share(nodes: list[dict[str, float]], least: int = 1) -> Share:
    """The workers of all trials at once: one a GPU, or else two or more on each node's cores."""
    cores = (int(node.get("CPU", 0)) for node in nodes)
    slots = int(sum(node.get("GPU", 0) for node in nodes)) or sum(
        max(count // CORES_PER_TRIAL, min(count, 2)) for count in cores
    )
    return worker_share(nodes, max(slots, least), slots)
