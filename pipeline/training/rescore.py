"""NMS settings are not in a job's key, so a model that is reused may need the current ones."""

from dataclasses import replace
from pathlib import Path

from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import evaluate
from scnet.files import read_json, write_json
from scnet.inference.detector import load
from scnet.model.card import read_card, write_card
from scnet.progress import say
from scnet.training.headline import headline
from scnet.training.recipe import Recipe


def apply_nms(model: Path, recipe: Recipe, dataset: Path) -> None:
    """Store the recipe's NMS settings in `model`, and validate it again if they are new to it."""
    card = replace(before := read_card(model), nms=recipe.nms, nms_iou=recipe.nms_iou)
    if card != before:
        write_card(model, card)
        result = evaluate(load(model), Dataset(dataset))
        write_card(model, replace(card, metrics=result.metrics, threshold=result.threshold))
        write_json(model / "metrics.json", read_json(model / "metrics.json") | result.metrics)
        say(f"With the new NMS settings: {headline(result.metrics)}")
