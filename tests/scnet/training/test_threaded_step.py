from dataclasses import replace

import pytest
import torch
from torch import nn

import scnet
from scnet.data.augment import Augmentation
from scnet.data.loader import BatchPlan
from scnet.model.card import ModelCard
from scnet.model.spec import MODELS
from scnet.training.defaults import RunSize
from scnet.training.detection import Detection
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup, split_evenly
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train
from scnet.training.step import Stepper
from scnet.training.threaded_step import ThreadedStepper, thread_count

SPEC = replace(MODELS["sc-nano"], width=0.25)


@pytest.fixture
def cores():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def after_three_steps(dataset, threads, kind):
    torch.manual_seed(0)
    network = scnet.build(SPEC, len(dataset.classes)).to(memory_format=torch.channels_last)
    card, recipe = ModelCard(SPEC, dataset.classes, dataset.category_ids, 64), Recipe(lr=1e-4)
    task = Detection(dataset, network, card, recipe, RunSize(64, 9, 3), ProcessGroup())
    parts = network, Optimiser(network, recipe, torch.float32), task, recipe, ProcessGroup()
    stepper = ThreadedStepper(*parts, threads) if kind is ThreadedStepper else Stepper(*parts)
    slices, how = tuple(split_evenly(range(9), threads)), Augmentation(crop=True, admix=0.5)
    losses = [
        stepper(task.batches.draw(BatchPlan(step, slices, 64, 1, how), stepper.map), step, 0.5)
        for step in range(3)
    ]
    return losses, [m.weight for m in network.modules() if isinstance(m, nn.Conv2d)]


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_take_the_step_of_as_many_mini_batches(shapes, cores, threads):
    cores(1)
    expected = after_three_steps(shapes, threads, Stepper)
    cores(threads)
    found = after_three_steps(shapes, threads, ThreadedStepper)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("given", "batch", "changes", "expected"),
    [(2, 8, {}, 2), (2, 7, {}, 1), (6, 16, {}, 3), (1, 64, {}, 1), (2, 8, {"dropblock": 0.1}, 1)],
)
def test_threads_share_the_cores_evenly(cores, given, batch, changes, expected):
    cores(given)
    assert thread_count(scnet.build(SPEC), Recipe(**changes), batch, ProcessGroup()) == expected


def test_a_run_in_threads_resumes_exactly(shapes, tmp_path, cores):
    cores(2)
    run = Run(shapes.path, SPEC, Recipe(size=64, epochs=3, batch=8, checkpoint_seconds=0))

    def stop(event):
        if event.step == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(run, tmp_path / "broken", tmp_path / "state", stop)
    train(run, tmp_path / "broken", tmp_path / "state")
    train(run, tmp_path / "whole", tmp_path / "other")
    broken, whole = (tmp_path / name / "model.safetensors" for name in ("broken", "whole"))
    assert broken.read_bytes() == whole.read_bytes()
