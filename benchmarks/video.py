"""A video against decoding and detecting alone, and its memory: python -m benchmarks.video"""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Annotated, Literal

import cv2
import numpy as np
import typer

import scnet
from benchmarks.harness import WORK, Figures, case, isolated, peak_memory, source
from scnet.inference.video import VideoReader

SIZES = {"480p": (640, 480), "1080p": (1920, 1080)}
LONGER = 10  # times as many frames, in the second video that memory is measured on
_HELD_FRAMES = 16


def clip(name: str, frames: int) -> Path:
    """A pan over a photograph, in MPEG-4."""
    path = WORK / "videos" / f"{name}-{frames}.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        image = cv2.imread(str(min(source("aquarium").rglob("*.jpg"))))
        assert image is not None
        image = cv2.resize(image, SIZES[name])
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, SIZES[name])
        for number in range(frames):
            writer.write(np.roll(image, 4 * number, axis=1))
        writer.release()
    return path


def rates(model: str, path: Path, frames: int, rounds: int) -> Figures:
    """Frames a second. The three take turns, so that other load affects them equally."""
    detector = scnet.load(model)
    with closing(VideoReader(path)) as video:
        held = [frame.pixels for frame in islice(video, _HELD_FRAMES)]
    ways: dict[str, Callable[[], Iterable[object]]] = {
        "decoding": lambda: VideoReader(path),
        "detecting": lambda: map(detector, islice(cycle(held), frames)),
        "both": lambda: detector.stream(path),
    }
    timed = [{name: _rate(way()) for name, way in ways.items()} for _ in range(rounds)]
    share = median(own["both"] / min(own["decoding"], own["detecting"]) for own in timed)
    figures: Figures = {name: round(median(own[name] for own in timed), 1) for name in ways}
    return figures | {"share_of_the_slower": round(share, 3), "runtime": detector.describe()}


def _rate(frames: Iterable[object]) -> float:
    """From the first frame on, which leaves out opening the file and compiling the model."""
    moments = [time.perf_counter() for _ in frames]
    return (len(moments) - 1) / (moments[-1] - moments[0])


def main(
    what: Annotated[Literal["speed", "memory"], typer.Argument()] = "speed",
    model: str = "sc-nano",
    frames: int = 600,
    rounds: int = 3,
) -> None:
    for name in SIZES:
        title = f"video-{what}-{Path(model).name}-{name}"
        if what == "speed":
            case(title, partial(isolated, rates, model, clip(name, frames), frames, rounds))
            continue
        isolated(peak_memory, "predict", model, clip(name, 2))  # converts it to OpenVINO, once
        for count in (frames, LONGER * frames):
            command = "predict", model, clip(name, count), "--json", WORK / "videos" / "found.json"
            case(f"{title}-{count}frames", partial(isolated, peak_memory, *command))


if __name__ == "__main__":
    typer.run(main)
