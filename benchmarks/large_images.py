"""Small objects in large images: python -m benchmarks.large_images accuracy|memory|speed

The photographs of `aquarium` are laid side by side, unscaled, in pictures of 4096 x 4096 px.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

import scnet
from benchmarks.harness import CORES, WORK, Figures, case, isolated, peak_memory
from scnet.data.letterbox import PAD, fitted, resize, size_of
from scnet.data.prepare import prepare
from scnet.data.shards import Dataset, Split, is_prepared
from scnet.files import read_json, write_json
from scnet.model.card import read_card

SIDE, ROW = 4096, 1024  # px; no photograph is higher than a row
BATCH = 16
SAHI_SLICE, SAHI_OVERLAP = 640, 0.2  # SAHI's overlap by default, and YOLO11n's size

app = typer.Typer()
Model = Annotated[Path, typer.Argument(help="A model that `accuracy` trained on the pictures.")]


def originals() -> Dataset:
    from benchmarks.trained import dataset

    return dataset("aquarium")


def pictures() -> Dataset:
    source, folder = WORK / "data" / "aquarium-large-source", WORK / "data" / "aquarium-large"
    if is_prepared(folder):
        return Dataset(folder)
    data = originals()
    for name in ("train", "val"):
        for kind in ("images", "labels"):
            (source / kind / name).mkdir(parents=True, exist_ok=True)
        for number, (picture, rows) in enumerate(_laid_out(data.split(name))):
            path = source / "images" / name / f"{number}.jpg"
            cv2.imwrite(str(path), picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])
            np.savetxt(source / "labels" / name / f"{number}.txt", rows, fmt="%.8g")
    layout = {"train": "images/train", "val": "images/val", "names": data.classes}
    write_json(source / "data.yaml", layout)
    return prepare(source, folder)


def _laid_out(split: Split) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pictures that hold every image of the split once, and their labels as YOLO's rows."""
    waiting = np.random.default_rng(0).permutation(len(split)).tolist()
    while waiting:
        picture, rows = np.full((SIDE, SIDE, 3), PAD, np.uint8), []
        for top in range(0, SIDE, ROW):
            left = 0
            while waiting and left + split.sizes[waiting[-1], 0] <= SIDE:
                index = waiting.pop()
                (width, height), (boxes, labels, _) = split.sizes[index], split.objects(index)
                picture[top : top + height, left : left + width] = split.image(index)
                middles = (boxes[:, :2] + boxes[:, 2:]) / 2 + (left, top)
                sides = boxes[:, 2:] - boxes[:, :2]
                rows.append(np.column_stack([labels, middles / SIDE, sides / SIDE]))
                left += width
        yield picture, np.concatenate(rows)


def _train(out: Path, large: bool, minutes: float, steps: int | None, seed: int) -> Figures:
    from scnet.api.training import train_model
    from scnet.training.defaults import run_size_of
    from scnet.training.recipe import Recipe

    data = pictures() if large else originals()
    length: dict = {"minutes": minutes}
    if steps:
        epochs = (steps - 0.5) * BATCH / run_size_of(Recipe(), data).images
        length = {"epochs": epochs, "batch": BATCH, "validations": 1}
    with tempfile.TemporaryDirectory() as cache:  # so that every run cuts its own tiles
        os.environ["XDG_CACHE_HOME"] = cache
        train_model(data.path, out, seed=seed, overwrite=True, **length)
    card, metrics = read_card(out), read_json(out / "metrics.json")
    figures = {key: round(metrics[key], 4) for key in ("ap", "ap50", "steps", "seconds")}
    return figures | {"size": card.size, "tiles": card.tiles, "model": str(out)}


@app.command()
def accuracy(
    minutes: float = 5,
    steps: Annotated[int | None, typer.Option(help="Equal steps in place of equal time.")] = None,
    seeds: int = 1,
) -> None:
    """AP of `scnet train` with its defaults, on the originals and on the pictures."""
    pictures()
    for seed in range(seeds):
        for large in (True, False):
            length = f"{steps}steps" if steps else f"{minutes:g}min"
            name = f"large-{'pictures' if large else 'originals'}-{length}-seed{seed}"
            out = WORK / "models" / name
            case(name, partial(isolated, _train, out, large, minutes, steps, seed))


def _validation_files() -> list[Path]:
    pictures()
    return sorted((WORK / "data" / "aquarium-large-source" / "images" / "val").iterdir())


@app.command()
def memory(model: Model) -> None:
    """The peak resident memory of `scnet predict` and `scnet evaluate`, on Linux."""
    files = _validation_files()
    with tempfile.TemporaryDirectory() as name:
        exported, huge = Path(name, "exported"), Path(name, "huge")
        isolated(peak_memory, "export", model, "--format", "openvino", "--out", exported)
        huge.mkdir()
        cv2.imwrite(
            str(huge / "0.jpg"), np.tile(pictures().split("val").image(0), (3, 3, 1))[..., ::-1]
        )
        shutil.copy(huge / "0.jpg", huge / "1.jpg")
        commands = {
            "predict-trained": ("predict", model, *files),
            "predict-exported": ("predict", exported, *files),
            "predict-exported-12288px": ("predict", exported, huge),
            "evaluate-exported": ("evaluate", exported, pictures().path),
        }
        isolated(peak_memory, "predict", model, files[0])  # converts it to OpenVINO, once
        for title, command in commands.items():
            case(f"large-memory-{title}", partial(isolated, peak_memory, *command))


def _seconds_an_image(predict: Callable[[Path], object], rounds: int) -> Figures:
    files, times = _validation_files(), []
    predict(files[0])
    for path in files * rounds:
        started = time.perf_counter()
        predict(path)
        times.append(time.perf_counter() - started)
    return {"median_ms": round(1000 * float(np.median(times)), 1)}


def _ours(model: Path, rounds: int) -> Figures:
    detector = scnet.load(model)
    return _seconds_an_image(detector, rounds) | {"runtime": detector.describe()}


def _sahi(model: Path, runtime: str, rounds: int) -> Figures:
    """YOLO11n has random weights and finds nothing, so SAHI has no boxes to merge."""
    import torch
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    from benchmarks import peer

    card, weights = read_card(model), WORK / "models" / "yolo11n-random.pt"
    weights.parent.mkdir(exist_ok=True)
    peer.yolo("yolo11n.yaml").save(weights)
    if runtime == "openvino":
        weights = peer.yolo(weights).export(format="openvino", imgsz=SAHI_SLICE)
    network = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=str(weights), device="cpu", image_size=SAHI_SLICE
    )

    def predict(path: Path) -> object:
        """The picture is scaled once, to the resolution that our model sees it at."""
        torch.set_num_threads(CORES)  # it would leave one core idle
        pixels = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        assert pixels is not None
        longest = round(SIDE * card.size / card.tiles[0])
        return get_sliced_prediction(
            resize(pixels, fitted(size_of(pixels), longest)), network,
            slice_height=SAHI_SLICE, slice_width=SAHI_SLICE, overlap_height_ratio=SAHI_OVERLAP,
            overlap_width_ratio=SAHI_OVERLAP, perform_standard_pred=False, verbose=0,
        )  # fmt: skip

    return _seconds_an_image(predict, rounds)


@app.command()
def speed(model: Model, rounds: int = 2) -> None:
    """From a JPEG file to its boxes, beside SAHI with YOLO11n at the same resolution."""
    ours = case("large-speed-scnet", partial(isolated, _ours, model, rounds))
    for runtime in ("torch", "openvino"):
        theirs = case(
            f"large-speed-sahi-{runtime}", partial(isolated, _sahi, model, runtime, rounds)
        )
        print(f"{theirs['median_ms'] / ours['median_ms']:.1f} times as fast as SAHI in {runtime}")


if __name__ == "__main__":
    app()
