"""Accuracy of `scnet train` with its defaults: python -m benchmarks.fine_tuning [DATA]...

With --latency it then times the fine-tuned models beside YOLO11n.
"""

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import typer

import scnet
from benchmarks.harness import CORES, WORK, Figures, case, isolated
from benchmarks.trained import coco_ap, dataset, trained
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
_PEER, _PEER_SIZE = "yolo11n", 640  # the size at which its users fine-tune


def measure(out: Path, data: str, model: str, minutes: float, start: str, seed: int) -> Figures:
    prepared, parent = dataset(data), None if start == "pretrained" else start
    with tempfile.TemporaryDirectory() as cache:  # so that every run computes its own features
        os.environ["XDG_CACHE_HOME"] = cache
        train(prepared.path, out, model, minutes=minutes, start=parent, seed=seed, overwrite=True)
    detector, metrics = scnet.load(out), read_json(out / "metrics.json")
    figures = {"size": detector.card.size} | {key: metrics[key] for key in ("images", "seconds")}
    return figures | coco_ap(prepared, detect_split(detector, prepared, "val"))


def run(data: str, model: str, minutes: float, start: str, seed: int) -> Path:
    name = f"fine-tuning-{data}-{model}-{minutes:g}min-{start}-seed{seed}"
    out = WORK / "models" / name
    case(name, partial(isolated, measure, out, data, model, minutes, start, seed))
    return out


def timed(data: str, models: list[Path], weights: Path) -> Figures:
    """From a decoded image to boxes in OpenVINO, for our `models` and the peer's `weights`."""
    from benchmarks import inference, peer

    images, shape = inference.samples(data, 2), inference.input_shape(data, _PEER_SIZE)
    network = peer.yolo(inference.peer_exported(weights, shape))
    predict = partial(network.predict, imgsz=shape, verbose=False)
    calls: dict[str, Sequence[Callable[[], object]]] = {
        _PEER: [partial(predict, image[..., ::-1].copy()) for image in images]
    }
    for model in models:
        detector = scnet.load(inference.exported(model, "openvino"))
        calls[model.name] = [partial(detector, image) for image in images]
    cv2.setNumThreads(CORES)  # importing the peer switched OpenCV's threads off, for both sides
    return {name: round(ms, 2) for name, ms in inference.in_turns(calls, 15).items()}


def main(
    datasets: Annotated[list[str] | None, typer.Argument()] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each case of up to 5 minutes.")] = 3,
    longest: Annotated[float, typer.Option(help="Leave out runs of more minutes.")] = 60,
    latency: Annotated[bool, typer.Option(help="Time the models. It needs the peer.")] = False,
) -> None:
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    tuned: dict[str, list[Path]] = {data: [] for data in datasets or RUNS}
    for seed in range(seeds):
        for data, models in tuned.items():
            for model, minutes, start in RUNS[data]:
                if minutes <= longest and (not seed or minutes <= _ONE_SEED_ABOVE):
                    out = run(data, model, minutes, start, seed)
                    if not seed and start == "pretrained":
                        models.append(out)
    for data, models in tuned.items() if latency else ():
        weights, _ = trained(_PEER, data, size=256, minutes=1)
        name = f"fine-tuning-{data}-latency-to-{longest:g}min"
        case(name, partial(isolated, timed, data, models, weights))


if __name__ == "__main__":
    typer.run(main)
