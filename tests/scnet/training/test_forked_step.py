from dataclasses import replace

import psutil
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
from scnet.training.forked_step import ForkedStepper, process_count
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup, split_evenly
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train
from scnet.training.step import Stepper

SPEC = replace(MODELS["sc-nano"], width=0.25)


def after_three_steps(dataset, processes, kind):
    torch.manual_seed(0)
    network = scnet.build(SPEC, len(dataset.classes)).to(memory_format=torch.channels_last)
    card, recipe = ModelCard(SPEC, dataset.classes, dataset.category_ids, 64), Recipe(lr=1e-4)
    task = Detection(dataset, network, card, recipe, RunSize(64, 9, 3), ProcessGroup())
    parts = network, Optimiser(network, recipe, torch.float32), task, recipe, ProcessGroup()
    stepper = kind(*parts)
    slices, how = tuple(split_evenly(range(9), processes)), Augmentation(crop=True, admix=0.5)
    with stepper.running(processes):
        loaded = stepper.load(BatchPlan(step, slices, 64, 1, how) for step in range(3))
        losses = [stepper(batches, step, 0.5) for step, batches in enumerate(loaded)]
    return losses, [m.weight for m in network.modules() if isinstance(m, nn.Conv2d)]


@pytest.mark.parametrize(("given", "processes"), [(2, 2), (3, 3), (4, 2)])
def test_processes_take_the_step_of_as_many_mini_batches(shapes, cores, given, processes):
    if processes < given > psutil.cpu_count():
        pytest.skip("OpenMP's threads would spin for a minute on too few cores")
    cores(1)
    expected = after_three_steps(shapes, processes, Stepper)
    cores(given)
    found = after_three_steps(shapes, processes, ForkedStepper)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)
    assert torch.get_num_threads() == given


@pytest.mark.parametrize(
    ("given", "batch", "changes", "expected"),
    [(2, 8, {}, 2), (2, 7, {}, 1), (6, 16, {}, 3), (1, 64, {}, 1), (2, 8, {"dropblock": 0.1}, 1)],
)
def test_processes_share_the_cores_evenly(cores, given, batch, changes, expected):
    cores(given)
    assert process_count(scnet.build(SPEC), Recipe(**changes), batch, ProcessGroup()) == expected


def test_a_run_in_processes_resumes_exactly(shapes, tmp_path, cores):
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


def test_a_killed_process_ends_the_run_with_a_message_and_a_checkpoint(shapes, tmp_path, cores):
    cores(2)
    others = set(psutil.Process().children())

    def kill(event):
        for child in set(psutil.Process().children()) - others:
            child.kill()

    run = Run(shapes.path, SPEC, Recipe(size=64, epochs=3, batch=8, checkpoint_seconds=0))
    with pytest.raises(scnet.UserError, match="was killed"):
        train(run, tmp_path / "model", tmp_path / "state", kill)
    assert set(psutil.Process().children()) <= others
    assert (tmp_path / "state/checkpoint.safetensors").exists()
