import pytest

from pipeline.cluster.resources import WorkerResources, trial_resources, worker_resources
from scnet.errors import UserError

LAPTOP = [{"CPU": 2.0}]
CPU_NODES = [{}, {"CPU": 16.0}, {"CPU": 16.0}]  # the head has no cores to give
GPU_NODES = [{"CPU": 4.0}, {"CPU": 32.0, "GPU": 4.0}, {"CPU": 12.0, "GPU": 2.0}]


@pytest.mark.parametrize(
    ("nodes", "workers", "most", "share"),
    [
        (LAPTOP, None, 8, WorkerResources(1, 2, 0)),
        (LAPTOP, 2, 8, WorkerResources(2, 1, 0)),
        (CPU_NODES, None, 8, WorkerResources(2, 16, 0)),
        (CPU_NODES, 3, 8, WorkerResources(3, 8, 0)),
        (GPU_NODES, None, 24, WorkerResources(6, 6, 1)),
        (GPU_NODES, None, 4, WorkerResources(4, 6, 1)),
    ],
)
def test_workers_take_what_the_cluster_has(nodes, workers, most, share):
    assert worker_resources(nodes, workers, most) == share


@pytest.mark.parametrize(("nodes", "lacking"), [(LAPTOP, "cores"), (GPU_NODES, "GPUs")])
def test_more_workers_than_fit_are_refused_and_never_awaited(nodes, lacking):
    with pytest.raises(UserError, match=f"7 workers need as many {lacking}"):
        worker_resources(nodes, 7, 24)


def test_trials_spread_over_the_nodes():
    shares = [trial_resources(nodes) for nodes in (LAPTOP, CPU_NODES, GPU_NODES)]
    assert shares == [WorkerResources(2, 1, 0), WorkerResources(8, 4, 0), WorkerResources(6, 6, 1)]
