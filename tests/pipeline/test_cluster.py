import pytest

from pipeline.cluster import Share, trial_share, worker_share
from scnet.errors import UserError

LAPTOP = [{"CPU": 2.0}]
CPU_NODES = [{}, {"CPU": 16.0}, {"CPU": 16.0}]  # the head has no cores to give
GPU_NODES = [{"CPU": 4.0}, {"CPU": 32.0, "GPU": 4.0}, {"CPU": 12.0, "GPU": 2.0}]


@pytest.mark.parametrize(
    ("nodes", "workers", "most", "share"),
    [
        (LAPTOP, None, 8, Share(1, 2, 0)),
        (LAPTOP, 2, 8, Share(2, 1, 0)),
        (CPU_NODES, None, 8, Share(2, 16, 0)),
        (CPU_NODES, 3, 8, Share(3, 8, 0)),
        (GPU_NODES, None, 24, Share(6, 6, 1)),
        (GPU_NODES, None, 4, Share(4, 6, 1)),
    ],
)
def test_workers_take_what_the_cluster_has(nodes, workers, most, share):
    assert worker_share(nodes, workers, most) == share


@pytest.mark.parametrize(("nodes", "lacking"), [(LAPTOP, "cores"), (GPU_NODES, "GPUs")])
def test_more_workers_than_fit_are_refused_and_never_awaited(nodes, lacking):
    with pytest.raises(UserError, match=f"7 workers need as many {lacking}"):
        worker_share(nodes, 7, 24)


def test_trials_spread_over_the_nodes():
    shares = [trial_share(nodes) for nodes in (LAPTOP, CPU_NODES, GPU_NODES)]
    assert shares == [Share(2, 1, 0), Share(8, 4, 0), Share(6, 6, 1)]
