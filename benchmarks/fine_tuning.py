"""Accuracy of `scnet train` with its defaults: python -m benchmarks.fine_tuning [DATA]..."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import scnet
from benchmarks.harness import WORK, Figures, case, isolated
from benchmarks.trained import coco_ap, dataset
from pipeline.cli.train import train
from scnet.evaluation.evaluate import detect_split
from scnet.files import read_json

_SHORT = (("sc-nano", 1, "pretrained"), ("sc-nano", 1, "scratch"))
RUNS = {  # model, minutes, start
    "aquarium": (
        *_SHORT,
        ("sc-nano", 5, "pretrained"),
        ("sc-dino", 10, "pretrained"),
        ("sc-small", 60, "pretrained"),
        ("sc-dino", 60, "pretrained"),
    ),
    "chess": (*_SHORT, ("sc-nano", 5, "pretrained")),
    "bccd": _SHORT,
    "raccoon": _SHORT,
    "kangaroo": _SHORT,
}
_ONE_SEED_ABOVE = 5  # minutes


def measure(out: Path, data: str, model: str, minutes: float, start: str, seed: int) -> Figures:
    prepared, parent = dataset(data), None if start == "pretrained" else start
    with tempfile.TemporaryDirectory() as cache:  # so that every run computes its own features
        os.environ["XDG_CACHE_HOME"] = cache
        train(prepared.path, out, model, minutes=minutes, start=parent, seed=seed, overwrite=True)
    detector, metrics = scnet.load(out), read_json(out / "metrics.json")
    figures = {"size": detector.card.size} | {key: metrics[key] for key in ("images", "seconds")}
    return figures | coco_ap(prepared, detect_split(detector, prepared, "val"))


def run(data: str, model: str, minutes: float, start: str, seed: int) -> Figures:
    name = f"fine-tuning-{data}-{model}-{minutes:g}min-{start}-seed{seed}"
    out = WORK / "models" / name
    return case(name, partial(isolated, measure, out, data, model, minutes, start, seed))


def main(
    datasets: Annotated[list[str] | None, typer.Argument()] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each case of up to 5 minutes.")] = 3,
    longest: Annotated[float, typer.Option(help="Leave out runs of more minutes.")] = 60,
) -> None:
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    for seed in range(seeds):
        for data in datasets or RUNS:
            for model, minutes, start in RUNS[data]:
                if minutes <= longest and (not seed or minutes <= _ONE_SEED_ABOVE):
                    run(data, model, minutes, start, seed)


if __name__ == "__main__":
    typer.run(main)
