"""The base of all runtimes: preparation, the network, and the selection of final boxes."""

import platform
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from pathlib import Path

import numpy as np

from scnet.data.letterbox import input_size, letterbox
from scnet.inference.detections import Detections
from scnet.inference.nms import suppress
from scnet.machine import usable_cores
from scnet.model.card import ModelCard

PROPOSALS = ("boxes", "scores", "labels")  # the names of `forward`'s outputs in exported files
_FEWEST_CANDIDATES = 1000


class Runtime(ABC):
    """A subclass runs the network. Preparation and selection are the same in every runtime."""

    name: str
    batch = 1  # the most images that `forward` takes at once

    def __init__(self, card: ModelCard) -> None:
        self.card = card
        # The most proposals that go through NMS. About ten cells propose each object, and
        # `max_detections` is three times the objects of the fullest training image.
        self.candidates = max(_FEWEST_CANDIDATES, card.max_detections * 10 // 3)

    def with_card(self, card: ModelCard) -> Runtime:
        """A runtime with another size or NMS. It shares this one's network and buffers."""
        other = copy(self)
        other.card = card
        return other

    def prepare(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """(N, H, W, 3) uint8 from RGB images that letterbox to one shape."""
        width, height = input_size(images[0], self.card.size)
        pixels = self.input_buffer((len(images), height, width, 3))
        for index, image in enumerate(images):
            letterbox(image, self.card.size, pixels[index])
        return pixels

    def input_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        """Where `prepare` writes. A runtime can return its own input buffer to save a copy."""
        return np.empty(shape, np.uint8)

    @abstractmethod
    def forward(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        """A proposal for each cell: boxes (N, A, 4) xyxy, scores (N, A) and labels (N, A).

        The next call may overwrite them.
        """

    def select(
        self, threshold: float, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray
    ) -> Detections:
        """One image's proposals after the threshold and NMS, in the letterboxed image's pixels."""
        index = (scores > threshold).nonzero()[0]
        if len(index) > self.candidates:
            index = index[scores[index].argpartition(-self.candidates)[-self.candidates :]]
        # `take` runs less code than indexing, which shows when the caches are cold.
        boxes, labels, card = boxes.take(index, 0), labels.take(index), self.card
        kept, scores = suppress(
            boxes, scores.take(index), labels,
            method=card.nms, iou=card.nms_iou, threshold=threshold, limit=card.max_detections,
        )  # fmt: skip
        return Detections(boxes.take(kept, 0), scores, labels.take(kept).astype(np.int64))

    def replicas(self, count: int) -> Sequence[Runtime]:
        """Up to `count` runtimes that may run at the same time, for throughput over latency."""
        return [self]

    def proposals(self, image: np.ndarray) -> Sequence[np.ndarray]:
        """What `forward` gives for one RGB image, as arrays without the batch axis."""
        return [np.array(output[0]) for output in self.forward(self.prepare([image]))]

    def hardware(self) -> str:
        """The processor, and how many of its threads this process may use."""
        name, info = platform.machine(), Path("/proc/cpuinfo")
        if info.exists() and (found := re.search(r"model name\s*: (.*)", info.read_text("utf-8"))):
            name = found[1]
        return f"{name}, {usable_cores()} threads"
