import errno
import json
import math
import pickle
import resource
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import scnet
from scnet.data.loader import BatchPlan
from scnet.errors import UserError
from scnet.model.card import ModelCard, read_card
from scnet.model.spec import MODELS
from scnet.model.weights import save_model
from scnet.training.cuda_graph_step import CudaGraphStepper
from scnet.training.defaults import RunSize
from scnet.training.detection import Detection
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe, configure
from scnet.training.run import Run, train
from scnet.training.schedule import augmentation, sample_shape
from scnet.training.step import Stepper

TINY = replace(MODELS["sc-nano"], width=0.25)
SHORT = Recipe(size=64, epochs=2, batch=8, validations=2)
PLAIN = {
    "model.spp": False, "model.skip": False, "model.centre": "cell", "size": 96, "flip": False,
    "scale": 0, "crop": False, "hue": 0, "saturation": 0, "value": 0, "rgb_shift": 0, "admix": 0,
    "window": 1, "ramp_epochs": 0, "settle": 0, "schedule": "step", "warmup": 0,
    "optimiser": "adam", "targets": "paper",
}  # fmt: skip
TRICKS = {
    "model.norm": "cmbn", "model.activation": "mish", "model.guided_anchoring": True,
    "model.spp": True, "model.fusion": True, "model.control": True, "model.centre": "free",
    "admix": 1, "schedule": "cosine", "multi_scale": True, "dropblock": 0.1, "optimiser": "muon",
    "targets": "aligned",
}  # fmt: skip
OTHERS = {
    "model.skip": True, "model.halve": True, "model.downsample": "residual", "warmup": 0.5,
    "flip": True, "scale": 0.5, "crop": True, "hue": 0.1, "saturation": 0.5, "value": 0.5,
    "rgb_shift": 0.1, "stretch": 0.5, "window": 0.7, "weight_decay": 0.5,
}  # fmt: skip


def losses_with(dataset, settings, steps=(0, 1, "empty"), kind=Stepper):
    spec, recipe = configure(TINY, SHORT, PLAIN | settings)
    torch.manual_seed(0)
    network = scnet.build(spec, len(dataset.classes))
    network.to(ProcessGroup().device, memory_format=torch.channels_last)
    card = ModelCard(spec, dataset.classes, dataset.category_ids, recipe.size)
    size = RunSize(recipe.size, 4, len(steps))
    task = Detection(dataset, network, card, recipe, size, ProcessGroup())
    stepper = kind(network, Optimiser(network, recipe, torch.float32), task, recipe, ProcessGroup())
    losses = []
    for step, content in enumerate(steps):
        at = 0.25 + step % 3 / 4
        shape = sample_shape(recipe, recipe.size, step, at)
        plan = BatchPlan(step, (range(2), range(2, 4)), *shape, augmentation(recipe, 0, at))
        batches = task.batches[plan]
        if content == "empty":
            batches = [b._replace(objects=b.objects[:0], ignored=b.objects[:0]) for b in batches]
        losses.append(stepper(batches, step, at).item())
    assert all(weight.isfinite().all() for weight in network.state_dict().values())
    return losses


@pytest.mark.parametrize(("key", "value"), (TRICKS | OTHERS).items())
def test_every_switch_changes_the_run(shapes, key, value):
    base = {"scale": 0.2}  # an image that just fits has nowhere to be cropped
    base["crop"] = key == "window"
    assert losses_with(shapes, base | {key: value}) != losses_with(shapes, base)


def test_the_same_settings_give_the_same_run(shapes):
    assert losses_with(shapes, TRICKS | OTHERS) == losses_with(shapes, TRICKS | OTHERS)


@pytest.mark.parametrize("targets", ["aligned", "paper"])
def test_replayed_steps_are_the_plain_ones(shapes, targets):
    settings = TRICKS | {"targets": targets, "lr": 1e-5, "multi_scale": False, "min_visible": 0.7}
    steps = (0, 1, "empty", *range(9))
    replayed = losses_with(shapes, settings, steps, CudaGraphStepper)
    assert replayed == pytest.approx(losses_with(shapes, settings, steps), rel=5e-3)


@pytest.mark.parametrize("pair", [*combinations(TRICKS, 2)], ids="+".join)
def test_every_pair_of_tricks_trains_to_a_finite_loss(shapes, pair):
    settings = {key: TRICKS[key] for key in pair}
    assert all(map(math.isfinite, losses_with(shapes, settings, steps=(0, "empty"))))


def test_the_saved_model_is_the_best_one_validated(shapes, tmp_path):
    events, recipe = [], replace(SHORT, size=96, epochs=24, validations=4)
    metrics = train(Run(shapes.path, TINY, recipe), tmp_path / "m", tmp_path / "s", events.append)
    assert [event.progress for event in events] == [0.25, 0.5, 0.75, 1]
    assert events[-1].metrics["loss"] < events[0].metrics["loss"]
    assert metrics["ap"] == max(event.metrics["ap"] for event in events) > 0
    assert json.loads((tmp_path / "m/metrics.json").read_text()) == metrics
    assert scnet.load(tmp_path / "m", exact=True).classes == shapes.classes


KILLED_AT = """
import os, pickle, signal, sys
from pathlib import Path
from scnet.training.cuda_graph_step import CudaGraphStepper
from scnet.training.run import train
def observe(event):
    if event.step == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
root = Path(sys.argv[1])
train(pickle.load(sys.stdin.buffer), root / "broken", root / "state", observe)
"""


def test_a_run_that_is_killed_twice_ends_with_the_same_weights(shapes, tmp_path, capsys):
    changes = {"checkpoint_seconds": 0, "dropblock": 0.1, "mini_batches": 2, "model.norm": "cmbn"}
    run = Run(shapes.path, *configure(TINY, replace(SHORT, epochs=5), changes))
    for step in (2, 11):
        command = [sys.executable, "-c", KILLED_AT, tmp_path, str(step)]
        assert subprocess.run(command, input=pickle.dumps(run)).returncode == -signal.SIGKILL
        assert not (tmp_path / "broken").exists()
    train(run, tmp_path / "broken", tmp_path / "state")
    assert "Resuming from step 11" in capsys.readouterr().err
    train(run, tmp_path / "whole", tmp_path / "other")
    broken, whole = (tmp_path / name / "model.safetensors" for name in ("broken", "whole"))
    assert broken.read_bytes() == whole.read_bytes()


def test_a_run_does_not_start_on_a_full_disk(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match="0 MB free"):
        train(
            Run(shapes.path, TINY, SHORT),
            tmp_path / "model",
            tmp_path / "state",
            observe=pytest.fail,
        )


def test_a_finished_run_waits_for_room(shapes, tmp_path, monkeypatch, capsys):
    def save_if_there_is_room(*arguments):
        if not freed:
            raise OSError(errno.ENOSPC, "No space left on device")
        save_model(*arguments)

    freed = []
    monkeypatch.setattr("scnet.training.run.save_model", save_if_there_is_room)
    monkeypatch.setattr("scnet.disk.time", SimpleNamespace(sleep=freed.append))
    train(Run(shapes.path, TINY, SHORT), tmp_path / "model", tmp_path / "state")
    assert "Free some space" in capsys.readouterr().err
    assert (tmp_path / "model/model.safetensors").exists()


def test_a_full_disk_costs_checkpoints_and_not_the_run(shapes, tmp_path, capsys):
    limits, saved = resource.getrlimit(resource.RLIMIT_FSIZE), {}

    def fill_the_disk(event):
        saved[event.step] = event.checkpoint is not None
        assert load_file(tmp_path / "s/checkpoint.safetensors")
        room = 100_000 if event.step in (1, 2) else limits[0]
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    run = Run(shapes.path, TINY, replace(SHORT, checkpoint_seconds=0))
    try:
        train(run, tmp_path / "m", tmp_path / "s", fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [step for step in saved if not saved[step]] == [2, 3]
    assert "Cannot save a checkpoint" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "s").iterdir()] == ["checkpoint.safetensors"]


def test_a_loss_that_is_not_a_number_stops_the_run_and_keeps_a_good_checkpoint(shapes, tmp_path):
    recipe = replace(SHORT, lr=1e12, epochs=10, checkpoint_seconds=0, validations=1)
    with pytest.raises(UserError, match="stopped being a number"):
        train(Run(shapes.path, TINY, recipe), tmp_path / "m", tmp_path / "s")
    assert not (tmp_path / "m").exists()
    saved = load_file(tmp_path / "s/checkpoint.safetensors")
    assert all(value.isfinite().all() for value in saved.values())


def test_a_run_by_the_clock_goes_through_its_whole_schedule(shapes, tmp_path):
    events, recipe = [], replace(SHORT, minutes=0.02, checkpoint_seconds=0)
    train(Run(shapes.path, TINY, recipe), tmp_path / "m", tmp_path / "s", events.append)
    progress = [event.progress for event in events]
    assert progress == sorted(progress) and progress[-1] == 1
    assert "ap" in events[-1].metrics


def test_a_detector_starts_from_a_pretrained_backbone(shapes, class_folders, tmp_path):
    metrics = train(Run(class_folders.path, TINY, SHORT), tmp_path / "b", tmp_path / "s1")
    assert 0 <= metrics["top1"] <= 1 and read_card(tmp_path / "b").kind == "classification"
    run = Run(shapes.path, TINY, replace(SHORT, lr=1e-12, seed=1), start=tmp_path / "b")
    train(run, tmp_path / "d", tmp_path / "s2")
    backbone, detector = (load_file(tmp_path / name / "model.safetensors") for name in "bd")
    kernels = [name for name in backbone if name.endswith("conv.weight")]
    assert kernels
    torch.testing.assert_close([detector[k] for k in kernels], [backbone[k] for k in kernels])


def test_a_timm_backbone_comes_from_a_folder_that_the_model_then_does_not_need(shapes, tmp_path):
    import timm
    from timm.models import save_for_hf

    donor = timm.create_model("mobilenetv4_conv_small_035")
    save_for_hf(donor, tmp_path / "donor", safe_serialization=True)
    spec = replace(TINY, backbone=str(tmp_path / "donor"))
    train(Run(shapes.path, spec, replace(SHORT, lr=1e-12)), tmp_path / "m", tmp_path / "s")
    (tmp_path / "donor").rename(tmp_path / "gone")
    saved = load_file(tmp_path / "m/model.safetensors")["backbone.body.conv_stem.weight"]
    torch.testing.assert_close(saved, donor.conv_stem.weight)
    assert scnet.load(tmp_path / "m", exact=True).card.spec.backbone == "mobilenetv4_conv_small_035"


def test_freezing_a_timm_backbone_leaves_its_later_pointwise_kernels():
    backbone = scnet.build(replace(TINY, backbone="mobilenetv4_conv_small_035"), 1).backbone
    backbone.freeze()
    learns = {name for name, weight in backbone.body.named_parameters() if weight.requires_grad}
    assert {"blocks.1.0.conv.weight", "blocks.2.0.pw_exp.conv.weight"} <= learns
    assert not {"conv_stem.weight", "blocks.0.1.bn1.bias", "blocks.2.0.dw_mid.conv.weight"} & learns


def test_a_backbone_of_one_fixed_size_is_refused():
    with pytest.raises(UserError, match="convolutional"):
        scnet.build(replace(TINY, backbone="test_vit"), 1)


def test_the_fingerprint_follows_what_changes_the_result(shapes, class_folders):
    run = Run(shapes.path, TINY, SHORT)
    assert replace(run, recipe=replace(SHORT, checkpoint_seconds=1)).fingerprint == run.fingerprint
    others = [
        replace(run, recipe=replace(SHORT, seed=1)),
        replace(run, spec=MODELS["sc-nano"]),
        replace(run, dataset=class_folders.path),
    ]
    assert len({run.fingerprint, *(other.fingerprint for other in others)}) == 4
