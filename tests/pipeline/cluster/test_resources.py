import pytest
import torch

from pipeline.cluster.resources import (
    WorkerResources,
    prediction_resources,
    trial_resources,
    worker_resources,
)
from scnet.errors import UserError
from scnet.training.device import loader_processes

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
def test_more_workers_than_fit_are_refused(nodes, lacking):
    with pytest.raises(UserError, match=f"7 workers need as many {lacking}"):
        worker_resources(nodes, 7, 24)


def test_trials_spread_over_the_nodes():
    shares = [trial_resources(nodes) for nodes in (LAPTOP, CPU_NODES, GPU_NODES)]
    assert shares == [WorkerResources(2, 1, 0), WorkerResources(8, 4, 0), WorkerResources(6, 6, 1)]


@pytest.mark.parametrize(
    ("nodes", "gpu", "share"),
    [
        (GPU_NODES, True, WorkerResources(6, 6, 1)),
        ([{"CPU": 64.0}, {"CPU": 4.0, "GPU": 1.0}], True, WorkerResources(1, 4, 1)),
        (GPU_NODES, False, WorkerResources(40, 1, 0)),
        (CPU_NODES, True, WorkerResources(32, 1, 0)),
    ],
)
def test_prediction_takes_gpus_only_where_it_can_use_them(nodes, gpu, share):
    assert prediction_resources(nodes, 40, gpu=gpu) == share


def test_eight_trials_on_32_cores_start_no_more_processes_than_there_are_cores(monkeypatch):
    trials = trial_resources([{"CPU": 32.0, "GPU": 8.0}])
    monkeypatch.setattr("os.process_cpu_count", lambda: 32)
    monkeypatch.setattr("scnet.machine._cpu_quota", lambda: 32)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # Ray shows a trial its own GPU
    monkeypatch.setenv("OMP_NUM_THREADS", str(int(trials.cpus)))  # and its own cores
    assert trials.count * (1 + loader_processes(torch.device("cuda"))) == 32
