"""Inference speed and export accuracy, beside YOLO11n and YOLO26n.

    python -m benchmarks.inference [PART...] [--data bccd] [--minutes 1] [--sizes 256 640]

The parts are speed, outside, exports, commands, paper and soft-nms.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

import scnet
from benchmarks import peer
from benchmarks.harness import CORES, WORK, Figures, case, isolated
from benchmarks.trained import coco_ap, dataset, trained
from scnet.data.letterbox import fitted, input_size, resize, size_of
from scnet.evaluation.evaluate import detect_split, evaluate
from scnet.inference.agreement import generated_image
from scnet.inference.detector import Detector
from scnet.inference.export import CALIBRATION_IMAGES, export, write_export
from scnet.inference.latency import PAUSE_SECONDS, measure
from scnet.inference.nms import suppress
from scnet.model.card import ExportFormat, ModelCard, read_card, write_card

PEERS = ("yolo11n", "yolo26n")
LARGE_SETS = ("chess", "bccd", "aquarium")
SMALL_SETS = ("voc100", "coco_tiny160")  # too small to learn from, so scored on training images
TURN_SECONDS = 0.1
PACED_CALLS = 4  # in a turn
FOLDER_IMAGES = 1000
ENVIRONMENT = dict(os.environ)  # before the peer's import limits every later command to one thread


def exported(model: Path, format: ExportFormat, int8_on: str | None = None) -> Path:
    out = WORK / "exports" / f"{model.name}-{format}{'-int8' if int8_on else ''}"
    export(model, out, format, dataset(int8_on).split("train") if int8_on else None)
    return out


def load_at(folder: Path, size: int) -> Detector:
    write_card(folder, replace(read_card(folder), size=size))
    return scnet.load(folder)


def peer_exported(weights: Path, shape: list[int], int8_on: str | None = None) -> Path:
    """The peer at its quickest: in OpenVINO, with a fixed [height, width]. It is exported once."""
    out = weights.with_name(f"{shape[0]}x{shape[1]}{'_int8' if int8_on else ''}_openvino_model")
    if not out.exists():
        options: dict[str, Any] = {}
        if int8_on:  # on as many training images as ours
            fraction = min(1.0, CALIBRATION_IMAGES / len(dataset(int8_on).split("train")))
            data = str(peer.as_yolo_data(dataset(int8_on)))
            options = {"quantize": 8, "data": data, "split": "train", "fraction": fraction}
        Path(peer.yolo(weights).export(format="openvino", imgsz=shape, **options)).rename(out)
    return out


def samples(data: str, count: int = 8) -> list[np.ndarray]:
    """Validation images of the set's first shape."""
    split = dataset(data).split("val")
    alike = np.flatnonzero((split.sizes == split.sizes[0]).all(axis=1))
    return [split.image(index) for index in alike[:count]]


def input_shape(data: str, size: int) -> list[int]:
    return list(input_size(samples(data, 1)[0], size)[::-1])


def clock(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def in_turns(sides: dict[str, Sequence[Callable[[], object]]], turns: int = 30) -> dict[str, float]:
    """Each side's median milliseconds a call. They alternate, so that drift falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(turns):
        for name, calls in sides.items():
            time.sleep(0.05)  # the last side's threads stop spinning
            for call in calls:
                call()
            deadline = time.perf_counter() + TURN_SECONDS
            while time.perf_counter() < deadline:
                times[name] += map(clock, calls)
    return {name: float(np.median(values)) for name, values in times.items()}


def paced(sides: dict[str, Sequence[Callable[[], object]]], turns: int = 15) -> dict[str, float]:
    """The same with a pause before each call, as between a camera's frames."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(turns):
        for name, calls in sides.items():
            calls[0]()  # a camera's last frame went through this side, not through another
            for call in islice(cycle(calls), PACED_CALLS):
                time.sleep(PAUSE_SECONDS)
                times[name].append(clock(call))
    return {name: float(np.median(values)) for name, values in times.items()}


def speed(data: str, size: int, square: bool, ours: Path, peers: dict[str, Path]) -> Figures:
    """From a decoded image to boxes through each side's public call, with the same file's AP.

    Each ratio is to the faster of the two peers. With `square`, the timed images are cropped.
    """
    images, truth = samples(data), dataset(data)
    if square:
        side = min(size_of(images[0]))
        images = [image[:side, :side].copy() for image in images]
    shape = list(input_size(images[0], size)[::-1])
    calls: dict[str, Sequence[Callable[[], object]]] = {}
    figures: Figures = {}
    for suffix, int8_on in (("", None), (" int8", data)):
        name, detector = f"sc-nano{suffix}", scnet.load(exported(ours, "openvino", int8_on))
        calls[name] = [partial(detector, image) for image in images]
        figures[name] = coco_ap(truth, detect_split(detector, truth, "val"))
        pixels = detector.runtime.prepare(images[:1])
        calls[f"{name} network"] = [partial(detector.runtime.forward, pixels)]
    for (model, weights), (suffix, int8_on) in product(
        peers.items(), (("", None), (" int8", data))
    ):
        name, network = model + suffix, peer.yolo(peer_exported(weights, shape, int8_on))
        predict = partial(network.predict, imgsz=shape, verbose=False, conf=0.25, max_det=300)
        calls[name] = [partial(predict, image[..., ::-1].copy()) for image in images]
        figures[name] = coco_ap(truth, peer.detections(network, truth, shape))
        tensor = network.predictor.preprocess(images[:1])
        calls[f"{name} network"] = [partial(network.predictor.model, tensor)]
    cv2.setNumThreads(CORES)  # importing the peer switched OpenCV's threads off, for both sides
    for pace, times in (("back_to_back", in_turns(calls, 15)), ("paced", paced(calls))):
        floats, int8s = (min(times[model + suffix] for model in peers) for suffix in ("", " int8"))
        for name, own in figures.items():
            own[pace] = {
                "median_ms": round(times[name], 3),
                "network_ms": round(times[f"{name} network"], 3),
                "times_float_peer": round(floats / times[name], 2),
                "times_int8_peer": round(int8s / times[name], 2),
            }
    return figures | {"image": size_of(images[0]), "input": shape[::-1]}


def outside(model: Path, data: str) -> Figures:
    """The share of the time that is not the network's at 640 px, on 1024×768 images.

    The crowded one is tiled with images at the scale that the 256 px model was trained at.
    """
    detector, images = load_at(exported(model, "openvino"), 640), samples(data, 9)
    tiles = [resize(image, fitted(size_of(image), 410)) for image in images]
    crowded = np.vstack([np.hstack(tiles[row : row + 3]) for row in (0, 3, 6)])[:768, :1024]
    figures = {}
    for name, image in (("plain", resize(images[0], (1024, 768))), ("crowded", crowded.copy())):
        latency = measure(detector, [image], seconds=2)
        share = round(1 - latency.network_ms / latency.median_ms, 3)
        figures[name] = asdict(latency) | {"boxes": len(detector(image).scores), "outside": share}
    return figures


def export_accuracy(model: Path, data: str, split: str) -> Figures:
    """The AP of one set of weights in every runtime."""
    openvino = exported(model, "openvino")
    detectors = [scnet.load(model, exact=True), scnet.load(openvino, exact=True)]
    for folder in (exported(model, "onnx"), openvino, exported(model, "openvino", data)):
        detectors.append(scnet.load(folder))
    scores = {d.runtime.name: evaluate(d, dataset(data), split).metrics["ap"] for d in detectors}
    return {"split": split} | {name: round(ap, 4) for name, ap in scores.items()}


def command_seconds(program: str, *arguments: object) -> tuple[float, float]:
    """The time to a command's first line of output, and to its end."""
    command = [str(part) for part in (Path(sys.executable).with_name(program), *arguments)]
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=ENVIRONMENT
    ) as process:
        assert process.stdout
        process.stdout.readline()
        first = time.perf_counter() - started
        process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return first, time.perf_counter() - started


def commands(data: str, ours: Path, peers: dict[str, Path]) -> Figures:
    """Whole commands on a folder of JPEG files, start-up included. Neither side saves anything."""
    folder, split = WORK / "folder", dataset(data).split("train")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(FOLDER_IMAGES):
        (folder / f"{number}.jpg").write_bytes(split.data(number % len(split)))
    shape = input_shape(data, 256)
    runs: dict[str, tuple[Any, ...]] = {
        "help": ("scnet", "--help"),
        "scnet": ("scnet", "predict", exported(ours, "openvino"), folder),
    }
    for name, weights in peers.items():
        options = f"source={folder}", f"imgsz={shape}", "save=False", "task=detect"
        runs[name] = ("yolo", "predict", f"model={peer_exported(weights, shape)}", *options)
    times = np.median([[command_seconds(*run) for run in runs.values()] for _ in range(3)], axis=0)
    seconds = dict(zip(runs, times[:, 1].round(3).tolist(), strict=True))
    return {
        "images": FOLDER_IMAGES,
        "seconds": seconds,
        "first_result_seconds": round(times[1, 0], 3),
        "times_peer": round(min(seconds[name] for name in peers) / seconds["scnet"], 2),
    }


def paper_model(name: str) -> Figures:
    """Square images and 80 classes. The weights are random, so there is nothing to suppress.

    sc-59 also runs as INT8, and as the bare network in eager float32 PyTorch.
    """
    network, numbers = scnet.build(name, 80).eval(), tuple(range(80))
    card = ModelCard(network.spec, tuple(map(str, numbers)), numbers, 416, threshold=1.0)
    kinds: dict[str, list[np.ndarray]] = {"float": []}  # with their calibration images
    if name == "sc-59":
        kinds["int8"] = [generated_image((416, 64))]
    folders = {kind: WORK / "exports" / f"{name}-{kind}" for kind in kinds}
    for kind, folder in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        write_export(network, card, folder, "openvino", kinds[kind])
    figures: Figures = {}
    for size in (416, 608):
        sides: dict[str, Sequence[Callable[[], object]]] = {}
        for kind, folder in folders.items():
            sides[kind] = [partial(load_at(folder, size), generated_image((size, size)))]
        if name == "sc-59":
            sides["eager"] = [partial(network, torch.rand(1, 3, size, size))]
        with torch.inference_mode():
            times = in_turns(sides, turns=6)
        for kind, milliseconds in times.items():
            own = {"median_ms": round(milliseconds, 1), "fps": round(1000 / milliseconds, 1)}
            if "eager" in times:
                own["times_eager"] = round(times["eager"] / milliseconds, 2)
            figures[f"{size} px {kind}"] = own
    return figures


def soft_nms() -> Figures:
    """Milliseconds for 1,000 candidates of one class around 100 objects, with 300 kept."""
    random = np.random.default_rng(0)
    centres = random.uniform(50, 600, (100, 2)).repeat(10, axis=0) + random.normal(0, 4, (1000, 2))
    halves = random.uniform(25, 35, (1000, 2))
    boxes = np.hstack([centres - halves, centres + halves]).astype(np.float32)
    scores, labels = random.uniform(0.01, 1, 1000), np.zeros(1000, np.int32)
    run = partial(suppress, boxes, scores, labels, iou=0.5, threshold=0.001)
    times = in_turns({name: [partial(run, method=name)] for name in ("gaussian", "linear", "hard")})
    return {name: round(milliseconds, 3) for name, milliseconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all of them by default")
    parser.add_argument("--data", default="bccd", help="the set for speed and commands")
    parser.add_argument("--minutes", type=float, default=1, help="of each model's training")
    parser.add_argument("--sizes", type=int, nargs="+", default=[256, 640], help="for speed")
    options = parser.parse_args()
    data = options.data

    def weights(model: str, data: str, size: int = 256) -> Path:
        return trained(model, data, size=size, minutes=options.minutes)[0]

    def both(size: int) -> tuple[Path, dict[str, Path]]:
        return weights("sc-nano", data, size), {name: weights(name, data, size) for name in PEERS}

    def run(name: str, work: Callable[..., Figures], *arguments: Any) -> None:
        case(f"inference-{name}", partial(isolated, work, *arguments))

    for part in options.parts or ("speed", "outside", "exports", "commands", "paper", "soft-nms"):
        if part == "speed":
            for size, square in product(options.sizes, (True, False)):
                name = f"speed-{data}-{size}px-{'square' if square else 'uncropped'}"
                run(name, speed, data, size, square, *both(size))
        elif part == "outside":
            run("outside", outside, weights("sc-nano", "bccd"), "bccd")
        elif part == "exports":
            for name in (*LARGE_SETS, *SMALL_SETS):
                split = "val" if name in LARGE_SETS else "train"
                run(f"exports-{name}", export_accuracy, weights("sc-nano", name), name, split)
        elif part == "commands":
            run(f"commands-{data}", commands, data, *both(256))
        elif part == "paper":
            for name in ("sc-32", "sc-47", "sc-59"):
                run(name, paper_model, name)
        elif part == "soft-nms":
            run(part, soft_nms)
        else:
            parser.error(f"there is no part named {part}")


if __name__ == "__main__":
    main()
