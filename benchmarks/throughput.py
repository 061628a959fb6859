"""Images a second and memory in training, beside the peer: python -m benchmarks.throughput"""

import resource
import shutil
import time
from collections.abc import Callable
from functools import partial
from itertools import count

import cv2
import numpy as np
import psutil
import torch

from benchmarks.harness import WORK, Figures, case, isolated
from benchmarks.trained import dataset
from scnet.data.cache import ImageCache
from scnet.data.loader import BatchPlan, DetectionBatches
from scnet.data.mixture import match_classes
from scnet.data.shards import Dataset
from scnet.model.spec import MODELS
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train
from scnet.training.schedule import augmentation

BATCH = 16
MINUTES = 0.4
SAMPLE_SECONDS = 2


def _peak_mib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def ours(data: Dataset, size: int) -> Figures:
    """Whole samples of `size`, like the peer's: the recipe's smaller window is off."""
    recipe = Recipe(size=size, minutes=MINUTES, batch=BATCH, window=1, ramp_epochs=0, validations=1)
    out = WORK / "models" / "throughput"
    shutil.rmtree(out, ignore_errors=True)
    metrics = train(Run(data.path, MODELS["sc-nano"], recipe), out / "model", out / "state")
    return {"per_second": round(metrics["images"] / metrics["seconds"], 1), "peak_mib": _peak_mib()}


def theirs(data: Dataset, size: int) -> Figures:
    from benchmarks import peer

    out = WORK / "models" / "throughput-peer"
    figures = peer.train("yolo11n", data, out, size=size, minutes=MINUTES, close_mosaic=0)
    return {"per_second": round(figures["images"] / figures["seconds"], 1), "peak_mib": _peak_mib()}


def _rate(make: Callable[[int], object], each: int) -> float:
    started = time.perf_counter()
    for done in count(1):
        make(done)
        if (spent := time.perf_counter() - started) > SAMPLE_SECONDS:
            break
    return done * each / spent


def samples(data: Dataset, cached: bool) -> Figures:
    """Augmented 640 px samples a second on one core: Admix against the peer's mosaic, in turns."""
    from benchmarks import peer

    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:1])
    mosaic = peer.training_samples(data, size=640, cached=cached)
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    split = data.split("train")
    classes = match_classes(data.classes, data.classes)
    batches = DetectionBatches(ImageCache(split, 640), classes, batch=BATCH, seed=0)
    if cached:
        for index in range(len(split)):
            batches.images[index]
    else:
        batches.images = ImageCache(split, 640, limit=0)
    how = augmentation(Recipe(admix=1, ramp_epochs=0), epoch=0, progress=0)
    turns = [
        (
            _rate(lambda step: batches[BatchPlan(step, (range(BATCH),), 640, 1, how)], BATCH),
            _rate(lambda index: mosaic[index % len(mosaic)], 1),
        )
        for _ in range(3)
    ]
    admix, peers = np.median(turns, axis=0).tolist()
    return {"admix": round(admix), "mosaic": round(peers), "ratio": round(admix / peers, 2)}


def main() -> None:
    data = dataset("bccd")
    for size in (256, 640):
        case(f"throughput-{size}px-sc-nano", partial(isolated, ours, data, size))
        case(f"throughput-{size}px-yolo11n", partial(isolated, theirs, data, size))
    for name, cached in (("cached", True), ("uncached", False)):
        case(f"samples-{name}", partial(isolated, samples, data, cached))


if __name__ == "__main__":
    main()
