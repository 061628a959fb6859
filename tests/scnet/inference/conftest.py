from dataclasses import replace

import numpy as np
import pytest
import torch

import scnet
from scnet.data.demo import write_demo
from scnet.data.letterbox import resize
from scnet.data.prepare import prepare
from scnet.inference.export import export
from scnet.model.card import ModelCard
from scnet.model.spec import named
from scnet.model.weights import save_model

SMALL = replace(named("sc-nano"), width=0.5)


@pytest.fixture
def crowd():
    """Makes candidates in clusters, as a network proposes them."""

    def make(count, classes):
        random = np.random.default_rng(count + classes)
        objects = random.uniform(50, 400, (count // 8 + 1, 2))
        centres = objects[random.integers(len(objects), size=count)]
        centres = centres + random.normal(0, 8, (count, 2))
        halves = random.uniform(20, 45, (count, 2))
        boxes = np.hstack([centres - halves, centres + halves]).astype(np.float32)
        scores = random.uniform(0.01, 1, count).astype(np.float32)
        return boxes, scores, random.integers(classes, size=count)

    return make


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder / "source", kind="detection", train=16, val=4, size=96)
    return prepare(folder / "source", folder / "prepared")


@pytest.fixture(scope="session")
def make_model(tmp_path_factory, dataset):
    """Writes a small model whose random weights give varied boxes, classes and scores."""

    def make(spec=SMALL, **settings):
        torch.manual_seed(0)
        network = scnet.build(spec, 3)
        for head in network.heads:
            torch.nn.init.normal_(head.predictor.weight[:4], std=0.05)
            torch.nn.init.normal_(head.predictor.weight[4:], std=0.2)
            torch.nn.init.constant_(head.predictor.bias[4:], -2)
        pixels = np.stack([resize(dataset.split("train").image(i), (96, 96)) for i in range(16)])
        torch.optim.swa_utils.update_bn([torch.tensor(pixels).permute(0, 3, 1, 2) / 255], network)
        folder = tmp_path_factory.mktemp("model")
        card = ModelCard(spec, ("cat", "<b>鱼", "dog"), (3, 7, 20), 96, threshold=0.1, **settings)
        save_model(folder, network, card)
        return folder

    return make


@pytest.fixture(scope="session")
def model(make_model):
    return make_model()


@pytest.fixture(scope="session")
def exports(model, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("onnx", "openvino")}
    for name, folder in folders.items():
        export(model, folder, name)
    return folders


@pytest.fixture(scope="session")
def picture(dataset):
    """Makes an image of a given width and height."""
    return lambda width, height, index=0: resize(dataset.split("val").image(index), (width, height))


@pytest.fixture(scope="session")
def assert_same():
    def check(found, expected):
        assert found.labels.tolist() == expected.labels.tolist()
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.05)

    return check
