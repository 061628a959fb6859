"""Whether sc-59 and the paper's recipe can learn a few COCO images: python -m benchmarks.overfit"""

import shutil
from functools import partial
from typing import Annotated, Any

import numpy as np
import typer

import scnet
from benchmarks.harness import WORK, Figures, case
from benchmarks.trained import dataset
from scnet.config.presets import assignments, load_preset
from scnet.data.prepare import prepare
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import evaluate
from scnet.files import read_json, write_json
from scnet.model.spec import MODELS
from scnet.training.recipe import Recipe, configure
from scnet.training.run import Run, train

IMAGES = 4
REDUCED = {"size": 160, "epochs": 1000, "batch": 2 * IMAGES, "validations": 1}
SMALLEST = 0.1  # of the longest side: smaller objects vanish at the reduced size


def few_images() -> Dataset:
    """The first images of each split that have several objects, none of them tiny."""
    whole, root = dataset("coco_tiny160"), WORK / "overfit" / "source"
    shutil.rmtree(root, ignore_errors=True)
    for name in ("train", "val"):
        split, chosen = whole.split(name), {}
        for index in range(len(split)):
            boxes = split.objects(index).boxes / split.sizes[index].max()
            if len(boxes) > 1 and np.all(boxes[:, 2:] - boxes[:, :2] > SMALLEST):
                chosen[int(split.image_ids[index])] = index
            if len(chosen) == IMAGES:
                break
        truth = read_json(split.truth)
        truth["annotations"] = [a for a in truth["annotations"] if a["image_id"] in chosen]
        truth["images"] = [
            image | {"file_name": f"{image['id']}.jpg"}
            for image in truth["images"]
            if image["id"] in chosen
        ]
        write_json(root / name / "_annotations.coco.json", truth)
        for image_id, index in chosen.items():
            (root / name / f"{image_id}.jpg").write_bytes(split.data(index))
    return prepare(root, root.with_name("prepared"))


def overfit(settings: dict[str, Any]) -> Figures:
    data, out = few_images(), WORK / "overfit" / "model"
    settings = load_preset("recipe", "paper") | settings
    run = Run(data.path, *configure(MODELS["sc-59"], Recipe(), settings))
    train(run, out, out.with_name(run.fingerprint))
    metrics = evaluate(scnet.load(out), data, "train").metrics
    return {"objects": len(data.split("train").boxes), "ap": metrics["ap"], "ap50": metrics["ap50"]}


def main(changes: Annotated[list[str] | None, typer.Argument(help="KEY=VALUE")] = None) -> None:
    case(
        "-".join(["overfit", *(changes or ())]),
        partial(overfit, REDUCED | assignments(changes or ())),
    )


if __name__ == "__main__":
    typer.run(main)
