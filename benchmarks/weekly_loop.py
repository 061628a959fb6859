"""Each step of the weekly loop as a command and as a Python call, on a small and a large input.

`python -m benchmarks.interfaces loop` runs it. It needs no peer and no project.
"""

import shutil
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import scnet
from benchmarks.harness import WORK, Figures, source
from benchmarks.inference import clock, command_seconds
from scnet.data.prepare import open_dataset
from scnet.files import read_json
from scnet.model.card import read_card, write_card

HOME = WORK / "loop"
DATA = {"small": "bccd", "large": "aquarium"}
VIDEOS, FRAMES = {"small": (640, 480), "large": (1920, 1080)}, 150
TILE = 512


def train(size: str, minutes: float) -> Figures:
    """Seconds beyond the training's own, with the data prepared already."""
    data, out = source(DATA[size]), HOME / f"model-{size}"
    open_dataset(data)
    _clear(out)
    whole = command_seconds("scnet", "train", data, "--out", out, "--minutes", minutes)[1]
    figures = {"command": whole - read_json(out / "metrics.json")["seconds"]}
    figures["first predict after it"] = command_seconds("scnet", "predict", out, video(size, 1))[1]
    _clear(out)
    whole = clock(partial(scnet.train, data, out, minutes=minutes)) / 1000
    return _rounded(figures | {"python": whole - read_json(out / "metrics.json")["seconds"]})


def steps(size: str, photo: Path, minutes: float) -> Figures:
    """Seconds as [command, Python]. Python has imported scnet already, as in a notebook."""
    data, model, out = source(DATA[size]), HOME / f"model-{size}", HOME / "out"
    export = scnet.export(model, HOME / f"export-{size}", overwrite=True)
    clip, tiled = video(size, FRAMES), _tiled(export)
    pairs: dict[str, tuple[tuple[object, ...], Callable[[], object]]] = {
        **{
            f"predict a photograph, {name}": (
                ("predict", folder, photo),
                partial(lambda folder: scnet.load(folder)(photo), folder),
            )
            for name, folder in (("trained", model), ("exported", export), ("in tiles", tiled))
        },
        f"predict {FRAMES} frames": (
            ("predict", model, clip),
            lambda: sum(1 for _ in scnet.load(model).stream(clip)),
        ),
        "evaluate": (("evaluate", model, data), partial(scnet.evaluate, model, data)),
        "export": (("export", model, "--out", out), partial(scnet.export, model, out)),
        f"label {FRAMES} frames": (
            ("label", model, clip, "--out", out, "--every", 0),
            partial(scnet.label, model, clip, out, every=0),
        ),
        f"audit for {60 * minutes:g} s": (
            ("audit", data, "--out", out, "--minutes", minutes),
            partial(scnet.audit, data, out, minutes=minutes),
        ),
    }
    figures = {}
    for name, (words, call) in pairs.items():
        _clear(out)
        command = command_seconds("scnet", *words)[1]
        _clear(out)
        figures[name] = [round(command, 2), round(clock(call) / 1000, 2)]
    return figures


def calls(size: str, photo: Path) -> Figures:
    """Median milliseconds of a call with each option, and of each use of its result."""
    detector = scnet.load(HOME / f"model-{size}")
    bgr: Any = cv2.imread(str(photo))
    rgb, name = np.ascontiguousarray(bgr[..., ::-1]), detector.classes[0]
    found = detector(rgb)
    actions: dict[str, Callable[[], object]] = {
        "file": partial(detector, photo),
        "RGB array": partial(detector, rgb),
        "BGR array": partial(detector, bgr, bgr=True),
        "classes": partial(detector, rgb, classes=name),
        "threshold by class": partial(detector, rgb, {name: 0.5}),
        "size and iou": partial(detector, rgb, size=detector.card.size, iou=0.5),
        "mask": lambda: found[found.names == name],
        "draw": partial(found.draw, rgb),
        "to_supervision": found.to_supervision,
    }
    times = {name: [clock(action) for _ in range(41)] for name, action in actions.items()}
    return _rounded({name: statistics.median(own) for name, own in times.items()})


def video(size: str, frames: int) -> Path:
    """A pan over one photograph."""
    path, photo = HOME / f"{size}-{frames}.mp4", next(source(DATA[size]).rglob("*.jpg"))
    image: Any = cv2.imread(str(photo))
    image = cv2.resize(image, VIDEOS[size])
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, VIDEOS[size])
    for number in range(frames):
        writer.write(np.roll(image, 4 * number, axis=1))
    writer.release()
    return path


def _tiled(export: Path) -> Path:
    """The same network, as if it had trained on tiles. Only its speed means anything."""
    _clear(folder := HOME / "tiled")
    export.copy(folder)
    write_card(folder, replace(read_card(folder), tiles=(TILE,)))
    return folder


def _clear(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _rounded(figures: dict[str, float]) -> Figures:
    return {name: round(value, 2) for name, value in figures.items()}
