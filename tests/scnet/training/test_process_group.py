from dataclasses import replace

import pytest
import torch
from torch import distributed, multiprocessing, nn

import scnet
from scnet.data.augment import Augmentation
from scnet.data.loader import BatchPlan
from scnet.data.shards import Dataset
from scnet.model.card import ModelCard
from scnet.model.spec import MODELS
from scnet.training.cuda_graph_step import CudaGraphStepper
from scnet.training.defaults import RunSize
from scnet.training.detection import Detection
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup, split_evenly
from scnet.training.recipe import Recipe
from scnet.training.step import Stepper

SPEC = replace(MODELS["sc-nano"], width=0.25, norm="cmbn")
RECIPE = Recipe(optimiser="adam")


def one_step(path, frozen, kind=Stepper):
    """The gradients of one step of an odd batch, and the norm statistics after it."""
    dataset, group = Dataset(path), ProcessGroup()
    torch.manual_seed(0)
    network = scnet.build(SPEC, len(dataset.classes)).to(memory_format=torch.channels_last)
    card = ModelCard(SPEC, dataset.classes, dataset.category_ids, 64)
    task = Detection(dataset, network, card, RECIPE, RunSize(64, 7, 1), group)
    optimiser = Optimiser(network, RECIPE, torch.float32)
    stepper = kind(network, optimiser, task, RECIPE, group)
    for module in network.modules():
        if frozen and isinstance(module, nn.BatchNorm2d):
            module.eval()
    slices = tuple(split_evenly(group.share(7), 2))
    stepper(task.batches[BatchPlan(0, slices, 64, 1, Augmentation(crop=True, admix=0.5))], 0, 0.5)
    group.broadcast(network.buffers())
    means = {name: value for name, value in optimiser.state.items() if name.endswith(".mean")}
    return means, network.state_dict()


def worker(rank, path, folder):
    distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
    steps = [one_step(path, True), one_step(path, False), one_step(path, True, CudaGraphStepper)]
    torch.save(steps, folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def two_workers(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("group")
    script = f"import runpy; runpy.run_path({__file__!r})['worker'](rank, path, folder)"
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(
            target=exec, args=(script, {"rank": r, "path": shapes.path, "folder": folder})
        )
        for r in range(2)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        for process in processes:
            process.start()
    for process in processes:
        process.join(120)
        process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", [0, 2], ids=["ddp", "replayed"])
def test_with_frozen_norms_two_workers_take_the_step_of_one(shapes, two_workers, case):
    alone, _ = one_step(shapes.path, frozen=True)
    torch.testing.assert_close(two_workers[0][case][0], alone, atol=1e-5, rtol=1e-3)


def test_workers_with_cmbn_and_mini_batches_stay_identical(two_workers):
    first, second = (results[1] for results in two_workers)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
