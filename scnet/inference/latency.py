"""The time from a decoded image to its final boxes, at batch 1."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from scnet.inference.agreement import generated_image
from scnet.inference.detector import Detector
from scnet.model.card import ModelCard
from scnet.model.spec import ModelSpec

DEFAULT_IMAGE = (640, 480)
_WARM_UP = 3
_FEWEST_RUNS = 10
_TURN = 0.02  # seconds
_PAUSE = 0.02  # idle threads are placed afresh, so a bad placement does not last

_Clocks = tuple[float, float, float, float]


@dataclass(frozen=True)
class Latency:
    """`median_ms` and its three parts are medians of the quietest turn. The rest cover all turns.

    Other work on the machine only ever adds time, so the quietest turn is the one that repeats.
    """

    median_ms: float
    overall_ms: float
    p95_ms: float
    prepare_ms: float
    network_ms: float
    post_ms: float
    per_second: float
    relative: float  # as a multiple of the first model that it took turns with
    runtime: str
    hardware: str

    def figures(self) -> dict[str, float | str]:
        """Those that mean something without the other models."""
        return {name: value for name, value in vars(self).items() if name != "relative"}


def measure(
    detector: Detector, images: Sequence[np.ndarray] | None = None, seconds: float = 1.0
) -> Latency:
    """Times `detector` at its own threshold on RGB `images` in turn, or on a generated one."""
    return measure_in_turns([detector], images, seconds)[0]


def measure_in_turns(
    detectors: Sequence[Detector], images: Sequence[np.ndarray] | None, seconds: float
) -> list[Latency]:
    """`seconds` in all. They take turns, so that a busy moment of the machine falls on all."""
    images = images or [generated_image(DEFAULT_IMAGE)]
    for detector in detectors:
        for image in [*images, *[images[0]] * _WARM_UP]:  # each shape compiles on first use
            detector(image)
    turns: list[list[np.ndarray]] = []
    deadline = time.perf_counter() + seconds
    while not turns or time.perf_counter() < deadline:
        time.sleep(_PAUSE)
        turns.append([_turn(detector, images) for detector in detectors])
    first = [own[0] for own in turns]
    return [summarise(one, own, first) for one, *own in zip(detectors, *turns, strict=True)]


def _turn(detector: Detector, images: Sequence[np.ndarray]) -> np.ndarray:
    """The milliseconds (runs, 3) of each step, over whole passes through `images`."""
    runs: list[_Clocks] = []
    while len(runs) < _FEWEST_RUNS or runs[-1][-1] - runs[0][0] < _TURN:
        runs += [_time_steps(detector, image) for image in images]
    return np.diff(runs) * 1000


def summarise(
    detector: Detector, turns: Sequence[np.ndarray], first: Sequence[np.ndarray]
) -> Latency:
    """`relative` compares turn with turn, since one model alone may catch a quiet moment."""
    medians, beside = ([np.median(turn.sum(1)) for turn in side] for side in (turns, first))
    quiet = turns[medians.index(min(medians))]
    whole = np.concatenate(turns).sum(1)
    prepare, network, post = np.median(quiet, axis=0).tolist()
    return Latency(
        median_ms=float(min(medians)),
        overall_ms=float(np.median(whole)),
        p95_ms=float(np.percentile(whole, 95)),
        prepare_ms=prepare,
        network_ms=network,
        post_ms=post,
        per_second=float(1000 / whole.mean()),
        relative=float(np.median(np.divide(medians, beside))),
        runtime=detector.runtime.name,
        hardware=detector.runtime.hardware(),
    )


def _time_steps(detector: Detector, image: np.ndarray) -> _Clocks:
    """The clock before, between and after the three steps."""
    runtime, clock = detector.runtime, time.perf_counter
    started = clock()
    pixels = runtime.prepare([image])
    runtime.wait()
    prepared = clock()
    proposals = runtime.forward(pixels)
    runtime.wait()
    proposed = clock()
    detector.finish(proposals, [image], detector.card.threshold)
    return started, prepared, proposed, clock()


def write_untrained(
    folder: Path,
    spec: ModelSpec,
    num_classes: int,
    size: int,
    runtime: Literal["torch", "onnx", "openvino"],
    *,
    int8: bool = False,
) -> None:
    """A model to time before it is trained. It finds no boxes."""
    import torch

    from scnet.inference.export import write_export
    from scnet.model.network import SCNet
    from scnet.model.weights import save_model

    with torch.random.fork_rng(devices=[]):  # timing a candidate must not change its training
        network = SCNet(spec, num_classes)
    numbers = tuple(range(num_classes))
    card = ModelCard(spec, tuple(map(str, numbers)), numbers, size, threshold=1.0)
    if runtime == "torch":
        save_model(folder, network, card)
    else:
        calibration = [generated_image(DEFAULT_IMAGE)] if int8 else []
        write_export(network, card, folder, runtime, calibration)
