import shutil
from pathlib import Path

import scnet
from pipeline.training.rescore import apply_nms
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import evaluate
from scnet.files import read_json
from scnet.model.card import read_card
from scnet.training.recipe import Recipe

STORED = Path(__file__).parents[2] / "stored/v1"


def test_a_reused_model_takes_new_nms_settings_and_their_metrics(tmp_path):
    model, data = shutil.copytree(STORED / "model", tmp_path / "model"), STORED / "prepared"
    before = read_card(model)
    apply_nms(model, Recipe(), data)
    assert read_card(model) == before
    apply_nms(model, Recipe(nms_iou=0.05), data)
    card, metrics = read_card(model), read_json(model / "metrics.json")
    assert card.nms_iou == 0.05
    assert (
        card.metrics
        == evaluate(scnet.load(model, exact=True), Dataset(data)).metrics
        != before.metrics
    )
    assert (metrics["ap"], metrics["steps"]) == (card.metrics["ap"], 30)
