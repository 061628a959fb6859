"""The time from a decoded image to its final boxes, at batch 1."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Literal

import numpy as np

from scnet.inference.agreement import generated_image
from scnet.inference.detector import Detector, load
from scnet.model.card import ModelCard
from scnet.model.spec import ModelSpec

DEFAULT_IMAGE = (640, 480)
_WARM_UP = 3
_FEWEST_RUNS = 10


@dataclass(frozen=True)
class Latency:
    """The three parts are medians too, so they need not add up to the whole exactly."""

    median_ms: float
    p95_ms: float
    prepare_ms: float
    network_ms: float
    post_ms: float
    per_second: float
    runtime: str
    hardware: str


def measure(
    detector: Detector, images: Sequence[np.ndarray] | None = None, seconds: float = 1.0
) -> Latency:
    """Times `detector` at its own threshold on RGB `images` in turn, or on a generated one."""
    images = images or [generated_image(DEFAULT_IMAGE)]
    for image in [*images, *[images[0]] * _WARM_UP]:  # each shape compiles on first use
        detector(image)
    runs, deadline = [], time.perf_counter() + seconds
    for image in cycle(images):
        runs.append(_time_steps(detector, image))
        if len(runs) >= max(_FEWEST_RUNS, len(images)) and time.perf_counter() > deadline:
            break
    steps = np.diff(runs) * 1000
    whole = steps.sum(axis=1)
    prepare, network, post = np.median(steps, axis=0).tolist()
    return Latency(
        median_ms=float(np.median(whole)),
        p95_ms=float(np.percentile(whole, 95)),
        prepare_ms=prepare,
        network_ms=network,
        post_ms=post,
        per_second=float(1000 / whole.mean()),
        runtime=detector.runtime.name,
        hardware=detector.runtime.hardware(),
    )


def _time_steps(detector: Detector, image: np.ndarray) -> tuple[float, float, float, float]:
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


def time_spec(
    spec: ModelSpec,
    num_classes: int,
    size: int,
    runtime: Literal["torch", "onnx", "openvino"],
    images: Sequence[np.ndarray] | None = None,
    seconds: float = 0.5,
) -> Latency:
    """The latency of an untrained network in `runtime`, with no boxes to suppress."""
    import torch

    from scnet.inference.export import write_export
    from scnet.model.network import SCNet
    from scnet.model.weights import save_model

    with torch.random.fork_rng(devices=[]):  # timing a candidate must not change its training
        network = SCNet(spec, num_classes)
    numbers = tuple(range(num_classes))
    card = ModelCard(spec, tuple(map(str, numbers)), numbers, size, threshold=1.0)
    with tempfile.TemporaryDirectory(prefix="scnet-") as name:
        if runtime == "torch":
            save_model(Path(name), network, card)
        else:
            write_export(network, card, Path(name), runtime)
        return measure(load(name), images, seconds)
