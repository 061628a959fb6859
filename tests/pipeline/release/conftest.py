"""A project that has reached the release stage, with no training.

Its labels are the boxes of one random network, the teacher. So that network is accurate, and a
network with other weights is not.
"""

import io
import json
import shutil
from collections import OrderedDict
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from pipeline.project.folder import Project
from pipeline.stages import release, report
from pipeline.tracking.tracker import connect
from scnet.data.prepare import prepare
from scnet.files import write_json
from scnet.inference.detector import Detector
from scnet.model.card import ModelCard
from scnet.model.network import SCNet
from scnet.model.spec import named
from scnet.model.weights import save_model

CLASSES = ("<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "=猫 & @{{ 7 * 7 }}")
SPEC = replace(named("sc-nano"), width=0.25)
SIZE = 512


def noise(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(pixels).resize((256, 192)).save(encoded, "JPEG")
    return encoded.getvalue()


def random_model(seed, size):
    """Its norms have seen an image and its last layers are large, so its scores are spread out."""
    torch.manual_seed(seed)
    network = SCNet(SPEC, len(CLASSES))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    for module in network.heads.modules():
        if isinstance(module, torch.nn.Conv2d) and module.bias is not None:
            torch.nn.init.normal_(module.weight, std=0.1)
    image = np.array(Image.open(io.BytesIO(noise(0))).resize((SIZE, SIZE * 3 // 4)))
    with torch.no_grad():
        network(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
    return network.eval(), ModelCard(SPEC, CLASSES, (1, 2, 3), size)


def write_source(folder, teacher, training_images=4, classes=CLASSES):
    for first, split in enumerate(("train", "valid", "test")):
        (folder / split).mkdir(parents=True)
        images, notes = [], []
        for number in range(10 * first, 10 * first + (4 if first else training_images)):
            name = f"<i>{number}&.jpg"
            (folder / split / name).write_bytes(noise(number))
            images.append({"id": number, "file_name": name})
            found = teacher(noise(number), threshold=0.001)
            boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
            objects = list(zip(boxes[:10].tolist(), found.labels[:10].tolist(), strict=True))
            objects += [([30 + 60 * label, 50, 50, 90], label) for label in range(3)]  # missed
            notes += [{"image_id": number, "category_id": c + 1, "bbox": b} for b, c in objects]
        categories = [{"id": label + 1, "name": name} for label, name in enumerate(classes)]
        content = {"images": images, "annotations": notes, "categories": categories}
        write_json(folder / split / "_annotations.coco.json", content)


class Stages:
    """Runs the last two stages on some of the models."""

    def __init__(self, root, materials):
        self.root, self.materials = root, materials
        self.use("dataset")
        trials = [
            {"name": name, "settings": settings, "status": status, "ap": ap, "latency_ms": ms}
            for name, settings, status, ap, ms in [
                ("trial-01", {}, "complete", 0.4, 3.0),
                ("trial-02", {"size": 64}, "complete", 0.1, 1.0),
                ("trial-03", {"size": 1024}, "over budget", None, 9.0),
                ("trial-04", {"lr": 9.0}, "failed", None, None),
                ("trial-05", {"model.width": 0.1}, "over budget", None, 1e-5),
            ]
        ]
        write_json(Project(root).search / "trials.json", trials)

    def use(self, dataset):
        shutil.rmtree(Project(self.root).dataset, ignore_errors=True)
        shutil.copytree(self.materials / dataset, Project(self.root).dataset)

    def run(self, names, budget=None, format="onnx", int8=False, sizes=(), **files):
        params = {"name": "pets", "latency_budget_ms": budget}
        params["release"] = {"format": format, "int8": int8}
        write_json(self.root / "params.yaml", params)
        project = Project(self.root)
        shutil.rmtree(project.finalists, ignore_errors=True)
        for name in names:
            shutil.copytree(self.materials / name, project.finalists / name)
        lines = [{"name": name, "settings": {}, "run_id": "0" * 32} for name in names]
        lines[0]["sizes"] = sizes
        write_json(project.finalists / "finalists.json", lines)
        for name, content in files.items():
            write_json(project.finalists / f"{name}.json", content)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("pipeline.release.candidates.TIMING_SECONDS", (0, 0))  # one round
            release.run(project)
        report.run(project)
        return self.frontier

    @property
    def champion(self):
        return connect(self.root).get_model_version_by_alias("pets", "champion")

    @property
    def frontier(self):
        return json.loads((self.root / "reports/frontier.json").read_text())


@pytest.fixture(scope="session", autouse=True)
def no_other_registry():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("MLFLOW_REGISTRY_URI", raising=False)
        yield


@pytest.fixture(scope="session")
def materials(tmp_path_factory):
    root = tmp_path_factory.mktemp("materials")
    models = {"teacher": (0, SIZE), "quick": (1, 64), "slow": (2, 3 * SIZE)}
    for name, (seed, size) in models.items():
        save_model(root / name, *random_model(seed, size))
    network, card = random_model(3, 64)
    torch.nn.init.constant_(network.heads[0].predictor.bias, torch.nan)
    save_model(root / "broken", network, card)
    network, card = random_model(1, 64)
    save_model(root / "renamed", network, replace(card, classes=("a", "b", "c")))
    teacher = Detector.from_network(*random_model(*models["teacher"]))
    for name, changes in {
        "dataset": {},
        "more images": {"training_images": 6},
        "other classes": {"classes": ("a", "b", "c")},
        "a new class": {"classes": ("a", *CLASSES[1:])},
    }.items():
        write_source(root / "sources" / name, teacher, **changes)
        prepare(root / "sources" / name, root / name)
    (root / "image.jpg").write_bytes(noise(10))
    return root


@pytest.fixture
def stages(tmp_path, materials):
    return Stages(tmp_path, materials)


@pytest.fixture(scope="session")
def released(tmp_path_factory, materials):
    """A finished project. Tests only read it."""
    stages = Stages(tmp_path_factory.mktemp("released"), materials)
    stages.run(["teacher", "broken", "quick", "slow"], notes=["<b>sc-dino</b> had no teacher."])
    return stages


@pytest.fixture
def copy_of(materials, tmp_path, monkeypatch):
    """Copies a project to a new folder, with a space and an accent in its name."""
    # MLflow remembers where each run's files are, for the life of the process.
    monkeypatch.setattr(
        "mlflow.tracking._tracking_service.utils._artifact_repos_cache", OrderedDict()
    )

    def copy(project, name="café copy", leaving=()):
        shutil.copytree(project.root, tmp_path / name, ignore=shutil.ignore_patterns(*leaving))
        return Stages(tmp_path / name, materials)

    return copy
