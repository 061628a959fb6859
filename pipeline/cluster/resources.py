"""The cluster's nodes, and how their cores and GPUs are divided among workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from scnet.errors import UserError

# A small trial gains little from more cores than this, so they go to another trial. Even on two
# cores, two trials at once take more steps in total than two in sequence.
CORES_PER_TRIAL = 4


class MissingResourcesError(UserError):
    """The cluster is too small. `bundles` are the resources that would do, one for each worker."""

    def __init__(self, lack: str, advice: str, bundles: list[dict[str, float]]) -> None:
        super().__init__(f"{lack} {advice}")
        self.lack, self.bundles = lack, bundles

    def __reduce__(self) -> tuple[Any, ...]:
        return UserError, self.args


@dataclass(frozen=True)
class WorkerResources:
    """A number of workers, and the CPUs and GPUs that each reserves."""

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
    """A node that has `resource`. Of several, it always picks the same one."""
    if having := [node for node in live_nodes() if node.resources.get(resource)]:
        return min(having, key=lambda node: node.id)
    raise MissingResourcesError(
        f"timing.node: no node has the resource {resource!r}.",
        f"""Start one with `ray start --resources '{{"{resource}": 1}}'`.""",
        [{resource: 1}],
    )


def on_node(node: Node, function: Callable[..., Any], **options: Any) -> Any:
    """`function` as a Ray task on `node`. It reserves no CPU, so idle workers cannot block it."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    place: Any = NodeAffinitySchedulingStrategy(node.id, soft=False)
    return ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=place, **options)(function)


def worker_resources(
    nodes: list[dict[str, float]], workers: int | None, most: int
) -> WorkerResources:
    """The workers of one run: `workers` of them, or else one per GPU, or else one per node.

    `most` limits the automatic count, since a worker needs at least one image of each batch.
    """
    if gpu_nodes := [node for node in nodes if node.get("GPU")]:
        gpus = int(sum(node["GPU"] for node in gpu_nodes))
        if workers is not None and workers > gpus:
            raise _too_many(workers, "GPU", gpus)
        cpus = min(node.get("CPU", 0) // node["GPU"] for node in gpu_nodes)
        return WorkerResources(workers or min(gpus, most), cpus, 1)
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU")]
    count = workers or min(len(cores), most)
    for cpus in range(max(cores, default=0), 0, -1):
        if sum(available // cpus for available in cores) >= count > 0:
            return WorkerResources(count, cpus, 0)
    raise _too_many(count or 1, "CPU", sum(cores))


def _too_many(workers: int, resource: str, present: int) -> MissingResourcesError:
    bundles = [{resource: 1.0}] * workers
    if workers == 1:
        return MissingResourcesError("No node of the cluster offers a core.", "Add one.", bundles)
    kind = "cores" if resource == "CPU" else "GPUs"
    return MissingResourcesError(
        f"{workers} workers need as many {kind}, and the cluster has {present}.",
        "Add nodes, or lower cluster.workers, cluster.trial_workers or --workers.",
        bundles,
    )


def prediction_resources(nodes: list[dict[str, float]], most: int, *, gpu: bool) -> WorkerResources:
    """Up to `most` workers: one per GPU if the model can use one, or else one per core."""
    if gpu and any(node.get("GPU") for node in nodes):
        return worker_resources(nodes, None, most)
    if not (cores := sum(int(node.get("CPU", 0)) for node in nodes)):
        raise _too_many(1, "CPU", 0)
    return WorkerResources(min(cores, most), 1, 0)


def trial_resources(nodes: list[dict[str, float]], least: int = 1) -> WorkerResources:
    """The workers for concurrent trials: one per GPU, or else at least two per node."""
    cores = (int(node.get("CPU", 0)) for node in nodes)
    slots = int(sum(node.get("GPU", 0) for node in nodes)) or sum(
        max(count // CORES_PER_TRIAL, min(count, 2)) for count in cores
    )
    return worker_resources(nodes, max(slots, least), slots)
