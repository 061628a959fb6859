"""What runs a model, in the three steps that `scnet bench` times."""

import os
import platform
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from scnet.data.letterbox import input_size, letterbox
from scnet.inference.nms import MAX_CANDIDATES, suppress
from scnet.model.card import ModelCard

PROPOSALS = ("boxes", "scores", "labels")  # the names of `forward`'s outputs in exported files


class Detections(NamedTuple):
    """What was found in one image, best first."""

    boxes: np.ndarray  # (K, 4) float32, xyxy pixels
    scores: np.ndarray  # (K,) float32
    labels: np.ndarray  # (K,) int64 indices into the detector's classes


class Runtime(ABC):
    """Prepares and selects with OpenCV and NumPy. A subclass supplies the network between them."""

    name: str
    batch = 1  # the most images that `forward` takes at once

    def __init__(self, card: ModelCard) -> None:
        self.card = card

    def prepare(self, images: Sequence[np.ndarray]) -> Any:
        """(N, H, W, 3) uint8 from RGB images that letterbox to one shape."""
        width, height = input_size(images[0], self.card.size)
        pixels = self.input_buffer((len(images), height, width, 3))
        for index, image in enumerate(images):
            letterbox(image, self.card.size, pixels[index])
        return pixels

    def input_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        """Where `prepare` writes. A runtime with a buffer of its own saves a copy by giving it."""
        return np.empty(shape, np.uint8)

    @abstractmethod
    def forward(self, pixels: Any) -> Sequence[Any]:
        """One proposal a cell: boxes (N, A, 4) xyxy, scores (N, A) and labels (N, A).

        The next call may overwrite them.
        """

    def select(self, threshold: float, boxes: Any, scores: Any, labels: Any) -> Detections:
        """One image's proposals after the threshold and NMS, in the letterboxed image's pixels."""
        index = (scores > threshold).nonzero()[0]
        if len(index) > MAX_CANDIDATES:
            index = index[scores[index].argpartition(-MAX_CANDIDATES)[-MAX_CANDIDATES:]]
        boxes, labels, card = boxes[index], labels[index], self.card
        kept, scores = suppress(
            boxes, scores[index], labels, method=card.nms, iou=card.nms_iou, threshold=threshold
        )
        return Detections(boxes[kept], scores, labels[kept].astype(np.int64))

    def replicas(self, count: int) -> Sequence["Runtime"]:
        """Up to `count` runtimes that may run at the same time, for throughput over latency."""
        return [self]

    def wait(self) -> None:  # noqa: B027
        """Returns once queued work is done. Only a GPU queues any."""

    def proposals(self, image: np.ndarray) -> Sequence[np.ndarray]:
        """What `forward` gives for one RGB image, as arrays without the batch axis."""
        return [np.array(output[0]) for output in self.forward(self.prepare([image]))]

    def hardware(self) -> str:
        """The processor, and how many of its threads this process may use."""
        name, info = platform.machine(), Path("/proc/cpuinfo")
        if info.exists() and (found := re.search(r"model name\s*: (.*)", info.read_text())):
            name = found[1]
        return f"{name}, {thread_limit() or cv2.getNumberOfCPUs()} threads"


def thread_limit() -> int:
    """The cores that this process was given by OMP_NUM_THREADS, as Ray sets it; 0 for all."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)
