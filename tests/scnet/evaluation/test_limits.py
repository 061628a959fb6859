"""Images with more objects than COCO's 100."""

import json

import numpy as np
import pytest
from PIL import Image

from scnet.data.prepare import prepare
from scnet.evaluation.evaluate import detect_split, evaluate
from scnet.evaluation.limits import prediction_limit
from scnet.inference.detections import Detections
from scnet.inference.detector import Detector
from scnet.inference.runtime import Runtime
from scnet.model.card import ModelCard, read_card
from scnet.model.spec import named
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train

CELLS = np.array([[10 * (i % 25), 10 * (i // 25), 8, 8] for i in range(500)], np.float32)
CORNERS = np.hstack([CELLS[:, :2], CELLS[:, :2] + 8])


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """500 objects an image, and a test split with no labels."""
    root = tmp_path_factory.mktemp("cells")
    for shade, split in enumerate(("train", "valid", "test")):
        (folder := root / "source" / split).mkdir(parents=True)
        pixels = np.random.default_rng(shade).integers(0, 256, (256, 256, 3), np.uint8)
        Image.fromarray(pixels).save(folder / "a.png")
        content = {"images": [{"id": 1, "file_name": "a.png"}]}
        content["categories"] = [{"id": 1, "name": "cell"}]
        if split != "test":
            notes = [{"image_id": 1, "category_id": 1, "bbox": box} for box in CELLS.tolist()]
            content["annotations"] = notes
        (folder / "_annotations.coco.json").write_text(json.dumps(content))
    return prepare(root / "source", root / "prepared")


class Perfect(Runtime):
    """Nine cells propose each object, as in a trained network."""

    def forward(self, pixels):
        scores = np.linspace(0.9, 0.5, 9 * len(CELLS), dtype=np.float32)
        return CORNERS.repeat(9, axis=0)[None], scores[None], np.zeros((1, len(scores)), np.int32)


def perfect(dataset):
    limit = prediction_limit(dataset)
    return Detector(
        Perfect(ModelCard(named("sc-nano"), ("cell",), (1,), 256, max_detections=limit))
    )


def test_a_perfect_model_finds_and_is_scored_on_every_object(cells):
    found = perfect(cells)(cells.split("val").data(0))
    assert isinstance(found, Detections) and len(found) == 500
    metrics = evaluate(perfect(cells), cells).metrics
    assert [metrics[key] for key in ("ap", "recall", "ar", "ar100")] == [1, 1, 1, 0.2]


def test_the_results_of_an_unlabelled_split_are_not_cut_to_100(cells):
    assert len(detect_split(perfect(cells), cells, "test")) == 500


def test_training_stores_the_limit(cells, pets, tmp_path):
    run = Run(cells.path, named("sc-nano"), Recipe(epochs=1, size=64, batch=2))
    train(run, tmp_path / "model", tmp_path / "state")
    assert read_card(tmp_path / "model").max_detections == 1500
    assert prediction_limit(pets) == 300
