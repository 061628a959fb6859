"""A frozen transformer's features, as a network's input and as its teacher."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.nn import functional

import scnet
from scnet.data.augment import Augmentation
from scnet.data.cache import ImageCache
from scnet.data.loader import BatchPlan, DetectionBatches, FeatureSource
from scnet.data.mixture import match_classes
from scnet.data.prepare import open_dataset
from scnet.data.readers.layouts import IMAGES
from scnet.evaluation.evaluate import evaluate
from scnet.inference.export import export
from scnet.model.card import ModelCard
from scnet.model.encoder import Encoder
from scnet.model.spec import MODELS
from scnet.training.defaults import RunSize
from scnet.training.detection import Detection
from scnet.training.distillation import distillation_loss
from scnet.training.feature_cache import FeatureCache
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train

TINY = replace(MODELS["sc-nano"], width=0.25)
SHORT = Recipe(size=96, epochs=2, batch=8, validations=1, precision="fp32")


@pytest.fixture(scope="module")
def encoder(tiny_vit):
    encoder = Encoder(tiny_vit)
    encoder.load_pretrained(tiny_vit)
    torch.manual_seed(0)
    encoder.fit(torch.rand(8, 1, 3, 160, 160))
    return encoder


def test_the_features_are_uncorrelated_components_of_timms_own(tiny_vit, encoder):
    torch.manual_seed(0)
    images = torch.rand(8, 3, 160, 160)
    theirs = timm.create_model(f"local-dir:{tiny_vit}", pretrained=True).eval()
    maps = theirs.forward_intermediates(
        encoder.normalise(images), indices=[1, 3, 5], norm=True, intermediates_only=True
    )
    expected = torch.cat(maps, 1).permute(0, 2, 3, 1) @ encoder.projection.T + encoder.offset
    found = encoder(images).permute(0, 2, 3, 1)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)
    covariance = found.flatten(0, 2)[:, :16].T.cov()
    torch.testing.assert_close(covariance, covariance.diag().diag(), atol=0.02, rtol=0)
    assert covariance.diag().tolist() == sorted(covariance.diag().tolist(), reverse=True)


def test_the_cache_computes_once_and_keeps_to_its_limit(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    images = np.random.default_rng(0).integers(256, size=(5, 64, 64, 3), dtype=np.uint8)
    each = 4 * 4 * 384 * 2
    cache = FeatureCache(encoder, torch.float32, limit=4 * each)
    expected = encoder(torch.from_numpy(images).permute(0, 3, 1, 2) / 255).permute(0, 2, 3, 1)
    for _ in range(2):
        found = torch.from_numpy(np.stack([*map(cache, images)])).float()
        torch.testing.assert_close(found, expected, atol=5e-3, rtol=2e-3)
    files = sorted(tmp_path.rglob("*.npy"))
    assert len(files) == 4
    for file in files:
        np.save(file, np.load(file) * 0)
    files[0].write_bytes(b"cut short")
    assert sum(cache(image).any() for image in images) == 2
    for file in files:
        os.utime(file, (0, 0))
    FeatureCache(encoder, torch.float32, limit=3 * each)(images[0, ::-1])  # an old run's files go
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.npy")) <= 3.1 * each
    assert set(tmp_path.rglob("*.npy")) - set(files)


def cell_colours(images):
    return functional.avg_pool2d(torch.as_tensor(images).float().movedim(-1, -3), 16).movedim(
        -3, -1
    )


def samples_with_colours_as_features(dataset, how, *, views, step):
    def encode(image, name):
        padding = [(0, -side % 16) for side in image.shape[:2]]
        return cell_colours(np.pad(image, [*padding, (0, 0)], "edge")).half().numpy()

    batches = DetectionBatches(
        ImageCache(dataset.split("train"), 256),
        match_classes(dataset.classes, dataset.classes),
        batch=48,
        seed=0,
        features=FeatureSource(encode, 3, views),
    )
    (batch,) = batches[BatchPlan(step, (range(48),), 128, 1, how)]
    errors = (batch.features - cell_colours(batch.images)).abs().amax(3)
    return errors * batch.features.any(3)


def test_features_move_with_the_pixels(shapes):
    how = Augmentation(flip=True, scale=0.4, stretch=0.3, crop=True, admix=0.5)
    assert samples_with_colours_as_features(shapes, how, views=False, step=0).mean() < 6


def test_most_samples_of_a_view_have_exactly_its_features(shapes):
    how = Augmentation(flip=True, scale=0.4, crop=True, admix=0.5)
    errors = samples_with_colours_as_features(shapes, how, views=True, step=1000)
    assert 0.4 < (errors.flatten(1).quantile(0.85, 1) < 0.2).float().mean() < 0.9


def test_the_distillation_loss_is_the_cosine_distance_outside_the_padding():
    torch.manual_seed(0)
    teacher, fine, coarse = (torch.randn(2, 96, side, side) for side in (4, 4, 2))
    teacher[1] = 0
    pairs = (fine, teacher), (coarse, functional.avg_pool2d(teacher, 2))
    expected = sum((1 - functional.cosine_similarity(*pair)[0]).mean() for pair in pairs) / 2
    torch.testing.assert_close(distillation_loss([fine, coarse], teacher), expected)


def test_a_teacher_guides_the_run_and_is_not_saved(shapes, tiny_vit, tmp_path):
    def weights(name, **changes):
        run = Run(shapes.path, TINY, replace(SHORT, teacher=tiny_vit, **changes))
        train(run, tmp_path / name, tmp_path / f"{name}.state")
        return load_file(tmp_path / name / "model.safetensors")

    taught, untaught = weights("taught"), weights("untaught", distillation=0)
    assert taught.keys() == scnet.build(TINY, 1).state_dict().keys()
    assert not torch.equal(*(w["backbone.stages.1.down.conv.weight"] for w in (taught, untaught)))


def test_encoding_each_sample_as_a_gpu_does_gives_the_cached_loss(shapes, tiny_vit):
    spec = replace(TINY, encoder=tiny_vit)
    network = scnet.build(spec, len(shapes.classes))
    card = ModelCard(spec, shapes.classes, shapes.category_ids, 96)
    task = Detection(shapes, network, card, SHORT, RunSize(96, 8, 1), ProcessGroup())
    (batch,) = task.batches[BatchPlan(0, (range(8),), 96, 1, Augmentation())]
    inputs = [maps.permute(0, 3, 1, 2) for maps in (batch.images / 255, batch.features)]
    cached = task.loss(task.forward(network, *inputs), batch)
    task.cache = None
    fresh = task.loss(task.forward(network, inputs[0], None), batch)
    torch.testing.assert_close(fresh, cached, rtol=0.02, atol=0)


def test_a_model_with_an_encoder_needs_nothing_once_saved(shapes, tiny_vit, tmp_path):
    folder = shutil.copytree(tiny_vit, tmp_path / "vit")
    run = Run(shapes.path, replace(TINY, encoder=str(folder)), replace(SHORT, epochs=20))
    metrics = train(run, tmp_path / "model", tmp_path / "state")
    assert not any("body" in name for name in load_file(tmp_path / "state/checkpoint.safetensors"))
    shutil.rmtree(folder)
    export(tmp_path / "model", tmp_path / "exported", "openvino")
    for name in ("model", "exported"):
        found = evaluate(scnet.load(tmp_path / name, exact=True), shapes).metrics["ap"]
        assert found == pytest.approx(metrics["ap"], abs=0.01) and found > 0
    detector = scnet.load(tmp_path / "exported")  # one compiled model serves every shape
    wide, tall = (shapes.split("val").image(0)[crop] for crop in (np.s_[:40], np.s_[:, :40]))
    first, _, again = (detector(image, threshold=0).scores for image in (wide, tall, wide))
    assert len(first) and first.tolist() == again.tolist()


@pytest.mark.parametrize("minutes", [60, 1e-6])
def test_a_timed_run_computes_features_before_its_schedule_starts_unless_time_is_short(
    shapes, tiny_vit, tmp_path, monkeypatch, minutes
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def stop(*arguments):
        raise InterruptedError

    monkeypatch.setattr("scnet.training.loop.Clock", stop)
    run = Run(shapes.path, replace(TINY, encoder=tiny_vit), replace(SHORT, minutes=minutes))
    with pytest.raises(InterruptedError):
        train(run, tmp_path / "model", tmp_path / "state")
    images = len(shapes.split("train")) + len(shapes.split("val"))
    cached = len([*tmp_path.glob("scnet/features/*/*.npy")])
    assert cached == images if minutes == 60 else cached < images / 2


def test_a_teacher_that_cannot_be_had_stops_the_run_before_it_starts(shapes, tiny_vit, tmp_path):
    folder = shutil.copytree(tiny_vit, tmp_path / "vit")
    (folder / "model.safetensors").unlink()
    run = Run(shapes.path, TINY, replace(SHORT, teacher=str(folder)))
    with pytest.raises(scnet.UserError, match="Cannot get the weights"):
        train(run, tmp_path / "model", tmp_path / "state")
    assert not (tmp_path / "state").exists()
    with pytest.raises(scnet.UserError, match="not a plain vision transformer"):
        Encoder("resnet18")


def test_an_encoder_is_loaded_when_the_parent_is_only_a_backbone(
    shapes, class_folders, tiny_vit, tmp_path
):
    spec = replace(TINY, encoder=tiny_vit)
    train(Run(class_folders.path, spec, SHORT), tmp_path / "backbone", tmp_path / "s1")
    train(Run(shapes.path, spec, SHORT, tmp_path / "backbone"), tmp_path / "m", tmp_path / "s2")
    saved = load_file(tmp_path / "m/model.safetensors")["encoder.body.blocks.0.attn.qkv.weight"]
    assert saved.equal(load_file(f"{tiny_vit}/model.safetensors")["blocks.0.attn.qkv.weight"])


def test_images_without_labels_train_only_through_a_teacher(shapes, tiny_vit, tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(8):
        (tmp_path / f"photos/{index}.jpg").write_bytes(shapes.split("train").data(index))
    photos = open_dataset(tmp_path / "photos", layout=IMAGES)
    with pytest.raises(scnet.UserError, match="needs a teacher"):
        train(Run(shapes.path, TINY, SHORT, extra=(photos.path,)), tmp_path / "m", tmp_path / "s")

    network, recipe = scnet.build(TINY, len(shapes.classes)), replace(SHORT, teacher=tiny_vit)
    card = ModelCard(TINY, shapes.classes, shapes.category_ids, 96)
    task = Detection(shapes, network, card, recipe, RunSize(96, 8, 2), ProcessGroup(), [photos])
    (batch,) = task.batches[BatchPlan(1, (range(8),), 96, 1, Augmentation())]
    inputs = [maps.permute(0, 3, 1, 2) for maps in (batch.images / 255, batch.features)]
    boxes, distance = task.loss(task.forward(network, *inputs), batch)
    assert boxes == 0 < distance


def test_runs_with_different_thread_counts_load_the_same_weights(cores, tmp_path):
    """So they share the feature cache. Patches of 14 px are resampled, as DINOv2's are."""
    name = "vit_small_patch14_dinov2"
    timm.models.save_for_hf(timm.create_model(name), tmp_path, safe_serialization=True)
    encoder, kernels = Encoder(name), []
    for threads in (1, 2):
        cores(threads)
        encoder.load_pretrained(str(tmp_path))
        assert torch.get_num_threads() == threads
        kernels.append(encoder.body.patch_embed.proj.weight.clone())
    assert torch.equal(*kernels)
