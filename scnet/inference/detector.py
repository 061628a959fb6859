"""The detector of a model folder. PyTorch is imported only for a model that needs it."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import batched
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from scnet.data.letterbox import Size, fitted, input_size, resize, restore, size_of
from scnet.devices import Device, choose_device
from scnet.errors import UserError, refuse_unknown
from scnet.inference.class_filter import Class, ClassFilter, Threshold
from scnet.inference.detections import Detections
from scnet.inference.pictures import Picture, as_array, from_bgr, is_8_bit_colour, read_file
from scnet.inference.runtime import Runtime
from scnet.inference.tiles import detect_in_tiles
from scnet.model.card import ModelCard, read_card
from scnet.pretrained import model_folder

if TYPE_CHECKING:
    from scnet.inference.predict import DetectedFrame
    from scnet.inference.streams import Source
    from scnet.model.network import SCNet

_REDUCED_SIDE = 1000  # a JPEG is decoded at 1/2, 1/4 or 1/8 size, but not below this side


class Detector:
    """Finds objects in images. It may be shared between threads."""

    def __init__(self, runtime: Runtime, folder: Path | None = None) -> None:
        self.folder = folder  # that it was loaded from
        self.runtime = runtime
        self.card = runtime.card
        self.classes = runtime.card.classes
        self.filter = ClassFilter(self.classes, self.card.threshold)
        self._lock = threading.Lock()  # runtimes reuse their buffers

    @classmethod
    def from_network(cls, network: SCNet, card: ModelCard, *, graphs: bool = False) -> Detector:
        """A detector with its own folded copy of `network`, on the same device.

        On a GPU, `graphs` records a CUDA graph for each input shape, which speeds up later images.
        """
        if next(network.parameters()).is_cuda:
            from scnet.inference.cuda_runtime import CudaRuntime

            return cls(CudaRuntime(network, card, graphs=graphs))
        from scnet.inference.torch_runtime import TorchRuntime

        return cls(TorchRuntime(network, card))

    def using(
        self,
        threshold: Threshold | None = None,
        *,
        classes: Class | Iterable[Class] | None = None,
        size: int | None = None,
        iou: float | None = None,
        **unknown: None,
    ) -> Detector:
        """A detector with other settings, which shares this one's network.

        Args:
            threshold: Scores must exceed it. A mapping gives some classes their own.
            classes: The names or indices of the classes to report.
            size: An image's longest side at the network, in pixels.
            iou: NMS drops a box that overlaps a better one of its class by more than this.
        """
        refuse_unknown(unknown, self.using)
        other = copy(self)
        other.filter = self.filter.changed(threshold, classes)
        if size is not None:
            if not isinstance(size, Integral):
                raise UserError(f"size is the longest side in pixels, one number, not {size!r}.")
            other.card = replace(other.card, size=int(size))
        if iou is not None:
            if not isinstance(iou, Real) or not 0 <= iou <= 1:
                raise UserError(f"iou must be from 0 to 1, not {iou!r}.")
            other.card = replace(other.card, nms_iou=float(iou))
        if other.card is not self.card:
            other.runtime = self.runtime.with_card(other.card)
        return other

    def replicas(self, count: int) -> list[Detector]:
        """Up to `count` detectors like this one, which run at the same time."""
        replicas = []
        for runtime in self.runtime.replicas(count):
            replicas.append(replica := copy(self))
            if runtime is not self.runtime:
                replica.runtime, replica._lock = runtime, threading.Lock()
        return replicas

    @overload
    def __call__(
        self, images: list[Any] | tuple[Any, ...], threshold: Threshold | None = None, *,
        bgr: bool = False, **options: Any,
    ) -> list[Detections]: ...  # fmt: skip

    @overload
    def __call__(
        self, images: Picture, threshold: Threshold | None = None, *,
        bgr: bool = False, **options: Any,
    ) -> Detections: ...  # fmt: skip

    def __call__(
        self, images: Any, threshold: Threshold | None = None, *, bgr: bool = False, **options: Any
    ) -> Any:
        """Detects in a path, a file's bytes, an RGB array or a PIL image; a list gives a list.

        Boxes are xyxy in the upright image's own pixels. Set `bgr` for OpenCV's arrays.
        `threshold` and `options` (`classes`, `size`, `iou`) are those of `using`.
        """
        if options or threshold is not None:
            return self.using(threshold, **options)(images, bgr=bgr)
        threshold = self.filter.lowest
        if bgr:
            if isinstance(images, list | tuple):
                parts = batched(map(from_bgr, images), self.runtime.batch, strict=False)
                return [found for part in parts for found in self(part)]
            if is_8_bit_colour(images) and not self.card.tiles:  # swap the fewest pixels
                longest = min(self.card.size, max(size := size_of(images)))
                pixels = resize(images, fitted(size, longest))
                return enlarged(self(from_bgr(pixels)), pixels, size)
            images = from_bgr(images)
        if self.card.tiles:
            if isinstance(images, list | tuple):
                return [self._detect_in_tiles(image, threshold) for image in images]
            return self._detect_in_tiles(images, threshold)
        if not isinstance(images, list | tuple):
            pixels, size = self.read(images)
            return enlarged(self._detect([pixels], threshold)[0], pixels, size)
        found: list[Detections] = []
        window = 4 * self.runtime.batch  # images decoded at once, so that any list fits in memory
        for start in range(0, len(images), window):
            arrays, sizes = zip(*map(self.read, images[start : start + window]), strict=True)
            found += map(
                enlarged, self._detect_by_shape(arrays, threshold), arrays, sizes, strict=False
            )
        return found

    def stream(
        self, source: Source, threshold: Any = None, **options: Any
    ) -> Iterator[DetectedFrame]:
        """Detects in each frame of a video file, a camera (by index) or a stream (by address).

        A live source gives its newest frame at each step, and reconnects if it drops.
        `threshold` and `options` are those of `using`.
        """
        from scnet.inference.predict import Predictor, detect_frames

        return detect_frames(Predictor(self, threshold, **options), source)

    def __repr__(self) -> str:
        return f"<Detector of {len(self.classes)} classes, in {self.describe()}>"

    def describe(self) -> str:
        """For example `OpenVINO fp32 at 320 px`."""
        tiles = f", in tiles of {self.card.tiles[0]} px" if self.card.tiles else ""
        return f"{self.runtime.name} at {self.card.size} px{tiles}"

    def finish(
        self, proposals: Sequence[np.ndarray], images: Sequence[np.ndarray], threshold: float
    ) -> list[Detections]:
        """The final boxes of each image of a batch, from the runtime's proposals."""
        found = []
        for image, *own in zip(images, *proposals, strict=True):
            boxes, scores, labels = self._select(threshold, *own)
            boxes = restore(boxes, size_of(image), self.card.size)
            sides = boxes[:, 2:] > boxes[:, :2]
            if np.count_nonzero(sides) < sides.size:  # some boxes lie in the padding
                boxes, scores, labels = (a[sides.all(axis=1)] for a in (boxes, scores, labels))
            found.append(self._result(boxes, scores, labels))
        return found

    def read(self, image: Picture) -> tuple[np.ndarray, Size]:
        """The image's pixels and its full size. A JPEG that is seen whole may be reduced."""
        if isinstance(image, bytes | str | os.PathLike) and not self.card.tiles:
            return read_file(image, max(self.card.size, _REDUCED_SIDE), self.card.pixel_range)[:2]
        return (pixels := as_array(image, self.card.pixel_range)), size_of(pixels)

    def _select(
        self, threshold: float, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray
    ) -> Detections:
        """`Runtime.select`, where unwanted boxes go first, so that they use up no limit."""
        if (floors := self.filter.floors) is not None:
            scores = np.where(scores > floors[labels], scores, 0)
        return self.runtime.select(threshold, boxes, scores, labels)

    def _result(self, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Detections:
        found = Detections(boxes, scores, labels, self.classes, self.card.pixel_range)
        floors = self.filter.floors  # again, since Soft-NMS lowers scores
        return found if floors is None else found[scores > floors[labels]]

    def _detect(self, images: Sequence[np.ndarray], threshold: float) -> list[Detections]:
        with self._lock:
            proposals = self.runtime.forward(self.runtime.prepare(images))
            return self.finish(proposals, images, threshold)

    def _detect_in_tiles(self, image: Picture, threshold: float) -> Detections:
        pixels, runtime = as_array(image, self.card.pixel_range), self.runtime
        select = self.using(threshold=0)._select  # a piece of an object may have a low score
        with self._lock:
            return self._result(*detect_in_tiles(runtime, self.card, select, pixels, threshold))

    def _detect_by_shape(self, images: Sequence[np.ndarray], threshold: float) -> list[Detections]:
        """Batches only images of one padded shape: more padding would change their results."""
        groups: dict[Size, list[int]] = defaultdict(list)
        for index, image in enumerate(images):
            groups[input_size(image, self.card.size)].append(index)
        found: dict[int, Detections] = {}
        for group in groups.values():
            for start in range(0, len(group), self.runtime.batch):
                batch = group[start : start + self.runtime.batch]
                results = self._detect([images[index] for index in batch], threshold)
                found.update(zip(batch, results, strict=True))
        return [found[index] for index in range(len(images))]


def load(folder: str | os.PathLike[str], *, device: Device = None, exact: bool = False) -> Detector:
    """The detector in a trained or an exported model's folder, or a pretrained one by its name.

    A trained model runs in PyTorch, on a GPU if there is one and there in half precision. OpenVINO
    uses bf16 where the CPU has it. With `exact`, both run on the CPU in float32.
    """
    folder = model_folder(Path(folder))
    card = read_card(folder)
    if exact or card.runtime != "torch":
        if device is not None and choose_device(device) != "cpu":
            reason = "`exact`" if exact else "An export"
            raise UserError(f"{reason} runs on the CPU, so the device cannot be {device}.")
        device = "cpu"
    if card.runtime == "openvino":
        from scnet.inference.openvino_runtime import open_checked

        return Detector(open_checked(folder, card, exact=exact), folder)
    if card.runtime == "onnx":
        from scnet.inference.onnx_runtime import OnnxRuntime

        return Detector(OnnxRuntime(folder, card), folder)
    from scnet.model.weights import load_network

    network, card = load_network(folder)
    if (device := choose_device(device)) != "cpu":
        from scnet.gpu import require_gpu

        require_gpu()
        network.to(device)
    return Detector(Detector.from_network(network, card, graphs=True).runtime, folder)


def enlarged(found: Detections, pixels: np.ndarray, size: Size) -> Detections:
    """Scales detections from the reduced image `pixels` to the image's full `size`."""
    if size == size_of(pixels):
        return found
    boxes = found.boxes / np.tile(size_of(pixels), 2) * np.tile(size, 2)
    return replace(found, boxes=boxes.astype(np.float32))
