"""Models of both sides, trained once on a real dataset and scored by pycocotools."""

import contextlib
import io
import shutil
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import scnet
from benchmarks.harness import WORK, Figures, case, isolated, source
from scnet.data.prepare import prepare
from scnet.data.shards import Dataset, is_prepared
from scnet.evaluation.evaluate import detect_split
from scnet.model.spec import MODELS
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train

LAYOUTS = {"voc100": "voc"}  # it holds the same labels in three layouts


def dataset(name: str) -> Dataset:
    folder = WORK / "data" / name
    if is_prepared(folder):
        return Dataset(folder)
    return prepare(source(name), folder, layout=LAYOUTS.get(name))


def coco_ap(data: Dataset, rows: np.ndarray) -> Figures:
    """pycocotools' AP and AP50 of (K, 7) detections on the validation split."""
    if not len(rows):
        return {"ap": 0.0, "ap50": 0.0}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(data.split("val").truth))
        scorer = COCOeval(truth, truth.loadRes(rows), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return {"ap": round(float(scorer.stats[0]), 4), "ap50": round(float(scorer.stats[1]), 4)}


def trained(
    model: str, data: str, *, size: int | None, minutes: float, seed: int = 0
) -> tuple[Path, Figures]:
    """One of our named models or the peer's, from scratch: its folder or weights, and figures."""
    name = f"train-{data}-{model}-{size or 'default-'}px-{minutes:g}min-seed{seed}"
    out = WORK / "models" / name
    figures = case(name, lambda: isolated(_train, model, dataset(data), out, size, minutes, seed))
    return out if model in MODELS else out / "weights" / "best.pt", figures


def scored(run: Run, out: Path) -> Figures:
    """Train the model `out`, and score it."""
    state, data = out.with_name(f"{out.name}.state"), Dataset(run.dataset)
    shutil.rmtree(state, ignore_errors=True)  # a resumed run is no fair timing
    metrics = train(run, out, state)
    figures = {name: metrics[name] for name in ("images", "seconds")}
    return figures | coco_ap(data, detect_split(scnet.load(out), data, "val"))


def _train(
    model: str, data: Dataset, out: Path, size: int | None, minutes: float, seed: int
) -> Figures:
    if model in MODELS:
        recipe = Recipe(size=size, minutes=minutes, seed=seed)
        return scored(Run(data.path, MODELS[model], recipe), out)
    from benchmarks import peer

    assert size is not None
    figures = peer.train(model, data, out, size=size, minutes=minutes, seed=seed)
    return figures | coco_ap(data, peer.detections(peer.yolo(out / "weights/best.pt"), data, size))
