"""The time from a decoded image to its final boxes, at batch 1.

A model is timed at two paces: back to back, and with a pause before each image. After a pause the
processor's threads are asleep and its caches are cold, as they are between a camera's frames.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scnet.inference.agreement import generated_image
from scnet.inference.detector import Detector
from scnet.model.card import ModelCard, RuntimeName
from scnet.model.spec import ModelSpec

DEFAULT_IMAGE = (640, 480)
PAUSE_SECONDS = 0.03
_WARM_UP = 3
# A round times each model this often after a pause, and then back to back for at least this long.
_PACED_RUNS = 4
_BURST_RUNS, _BURST_SECONDS = 6, 0.02
_SLOW_SECONDS = 0.2  # a slow model ends its runs at one pace once they have taken this long


@dataclass(frozen=True)
class Latency:
    """Figures over all the runs of one pace: back to back, unless the name starts with `paced`."""

    median_ms: float
    p95_ms: float
    prepare_ms: float
    network_ms: float
    post_ms: float
    per_second: float
    paced_ms: float  # the median; a latency budget is judged on this
    paced_p95_ms: float
    relative: float  # `median_ms` as a multiple of that of the first model timed with this one
    paced_relative: float
    runtime: str
    hardware: str

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Latency:
        """Reads a study's record. One that was timed at a single pace uses that for both."""
        paced = {"paced_ms": stored["median_ms"], "paced_p95_ms": stored["p95_ms"]}
        values = paced | {"paced_relative": stored["relative"]} | stored
        return cls(**{field.name: values[field.name] for field in fields(cls)})

    def figures(self) -> dict[str, float | str]:
        """The figures that do not depend on another model."""
        own = {name: value for name, value in vars(self).items() if "relative" not in name}
        return own | {"overall_ms": self.median_ms}


class _Round(NamedTuple):
    """One model's milliseconds in one round."""

    paced: np.ndarray  # (runs,)
    steps: np.ndarray  # (runs, 3): preparation, network and post-processing, back to back


def measure(
    detector: Detector, images: Sequence[np.ndarray] | None = None, seconds: float = 1.0
) -> Latency:
    """Times `detector` at its own threshold on RGB `images`, or on a generated image."""
    return measure_together([detector], images, seconds)[0]


def measure_together(
    detectors: Sequence[Detector], images: Sequence[np.ndarray] | None, seconds: float
) -> list[Latency]:
    """Times the models in alternation for `seconds`, so that other load affects them equally."""
    sizes = (detector.card.image_size for detector in detectors)  # models of large images have one
    images = images or [generated_image(next(filter(None, sizes), DEFAULT_IMAGE))]
    for detector in detectors:
        for image in [*images, *[images[0]] * _WARM_UP]:  # each shape compiles on first use
            detector(image)
    timers = [_rounds(detector, images) for detector in detectors]
    rounds: list[list[_Round]] = []
    deadline = time.perf_counter() + seconds
    while not rounds or time.perf_counter() < deadline:
        rounds.append([next(timer) for timer in timers])
    first = [row[0] for row in rounds]
    return [_summarise(one, own, first) for one, *own in zip(detectors, *rounds, strict=True)]


def _rounds(detector: Detector, images: Sequence[np.ndarray]) -> Iterator[_Round]:
    paced_images = cycle(images)
    while True:
        paced: list[tuple[float, ...]] = []
        while _wants_more(paced, _PACED_RUNS):
            time.sleep(PAUSE_SECONDS)
            paced.append(_time_steps(detector, next(paced_images)))
        burst: list[tuple[float, ...]] = []
        while _wants_more(burst, _BURST_RUNS, _BURST_SECONDS):
            burst += [_time_steps(detector, image) for image in images]
        yield _Round(np.diff(paced).sum(1) * 1000, np.diff(burst) * 1000)


def _wants_more(runs: Sequence[tuple[float, ...]], count: int, seconds: float = 0) -> bool:
    taken = runs[-1][-1] - runs[0][0] if runs else 0
    return taken < seconds or (len(runs) < count and taken < _SLOW_SECONDS)


def _summarise(detector: Detector, rounds: Sequence[_Round], first: Sequence[_Round]) -> Latency:
    paced, steps = map(np.concatenate, zip(*rounds, strict=True))
    whole = steps.sum(1)
    prepare, network, post = np.median(steps, axis=0).tolist()
    # Models are compared within each round, so that a drift in the machine's speed cancels.
    own, other = (
        [(np.median(one.steps.sum(1)), np.median(one.paced)) for one in side]
        for side in (rounds, first)
    )
    relative, paced_relative = np.median(np.divide(own, other), axis=0).tolist()
    return Latency(
        median_ms=float(np.median(whole)),
        p95_ms=float(np.percentile(whole, 95)),
        prepare_ms=prepare,
        network_ms=network,
        post_ms=post,
        per_second=float(1000 / whole.mean()),
        paced_ms=float(np.median(paced)),
        paced_p95_ms=float(np.percentile(paced, 95)),
        relative=relative,
        paced_relative=paced_relative,
        runtime=detector.runtime.name,
        hardware=detector.runtime.hardware(),
    )


def _time_steps(detector: Detector, image: np.ndarray) -> tuple[float, ...]:
    """The clock before, between and after the three steps. With tiles, all is the network's."""
    runtime, clock = detector.runtime, time.perf_counter
    started = clock()
    if detector.card.tiles:
        detector(image)
        return started, started, (ended := clock()), ended
    pixels = runtime.prepare([image])
    prepared = clock()
    proposals = runtime.forward(pixels)
    proposed = clock()
    detector.finish(proposals, [image], detector.card.threshold)
    return started, prepared, proposed, clock()


def write_untrained(
    folder: Path,
    spec: ModelSpec,
    num_classes: int,
    size: int,
    runtime: RuntimeName,
    *,
    int8: bool = False,
    tiles: tuple[int, ...] = (),
    image_size: tuple[int, int] | None = None,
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
    card = replace(card, tiles=tiles, image_size=image_size if tiles else None)
    if runtime == "torch":
        save_model(folder, network, card)
    else:
        calibration = [generated_image(DEFAULT_IMAGE)] if int8 else []
        write_export(network, card, folder, runtime, calibration)
