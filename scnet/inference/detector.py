"""The detector of a model folder. PyTorch is imported only for a model that needs it."""

from __future__ import annotations

import io
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from scnet.data.images import Decoded, decode, decode_with_size
from scnet.data.letterbox import Size, input_size, restore, size_of
from scnet.data.pixel_range import PixelRange, to_8_bit
from scnet.devices import Device, choose_device
from scnet.errors import UserError
from scnet.inference.detections import Detections, check_threshold
from scnet.inference.runtime import Runtime
from scnet.inference.tiles import detect_in_tiles
from scnet.model.card import ModelCard, read_card
from scnet.pretrained import model_folder

if TYPE_CHECKING:
    from PIL.Image import Image

    from scnet.inference.predict import DetectedFrame
    from scnet.inference.streams import Source
    from scnet.model.network import SCNet

    Picture = str | os.PathLike[str] | bytes | np.ndarray | Image

_REDUCED_SIDE = 1000  # a JPEG is decoded at 1/2, 1/4 or 1/8 size, but not below this side


class Detector:
    """Finds objects in images. It may be shared between threads."""

    def __init__(self, runtime: Runtime, folder: Path | None = None) -> None:
        self.folder = folder  # that it was loaded from
        self.runtime = runtime
        self.card = runtime.card
        self.classes = runtime.card.classes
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

    @overload
    def __call__(
        self, images: list[Any] | tuple[Any, ...], threshold: float | None = None
    ) -> list[Detections]: ...

    @overload
    def __call__(self, images: Picture, threshold: float | None = None) -> Detections: ...

    def __call__(self, images: Any, threshold: float | None = None) -> Any:
        """Detects in a path, a file's bytes, an RGB array or a PIL image; a list gives a list.

        Boxes are xyxy in the upright image's own pixels. `threshold` defaults to the model's.
        """
        threshold = self.card.threshold if threshold is None else threshold
        check_threshold(threshold)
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
        `threshold` and `options` are those of a call.
        """
        from scnet.inference.predict import Predictor, detect_frames

        return detect_frames(Predictor(self, threshold, **options), source)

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
            boxes, scores, labels = self.runtime.select(threshold, *own)
            boxes = restore(boxes, size_of(image), self.card.size)
            inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)  # drops boxes in the padding
            found.append(Detections(boxes[inside], scores[inside], labels[inside]))
        return found

    def read(self, image: Picture) -> tuple[np.ndarray, Size]:
        """The image's pixels and its full size. A JPEG that is seen whole may be reduced."""
        if isinstance(image, bytes | str | os.PathLike) and not self.card.tiles:
            return _decoded(image, max(self.card.size, _REDUCED_SIDE), self.card.pixel_range)[:2]
        return (pixels := as_array(image, self.card.pixel_range)), size_of(pixels)

    def _detect(self, images: Sequence[np.ndarray], threshold: float) -> list[Detections]:
        with self._lock:
            proposals = self.runtime.forward(self.runtime.prepare(images))
            return self.finish(proposals, images, threshold)

    def _detect_in_tiles(self, image: Picture, threshold: float) -> Detections:
        pixels, runtime = as_array(image, self.card.pixel_range), self.runtime
        with self._lock:
            return detect_in_tiles(runtime, self.card, runtime.select, pixels, threshold)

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
    network.to(choose_device(device))
    return Detector(Detector.from_network(network, card, graphs=True).runtime, folder)


def as_array(image: Picture, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Upright (H, W, 3) uint8 RGB pixels from anything that a detector accepts."""
    if isinstance(image, np.ndarray):
        if pixel_range and image.dtype == np.uint16:
            image = to_8_bit(np.dstack([image] * 3) if image.ndim == 2 else image, pixel_range)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise UserError(
                f"An image array must be (height, width, 3) uint8 RGB, not {image.shape} "
                f"{image.dtype}."
            )
        return image
    if isinstance(image, bytes | str | os.PathLike):
        return _decoded(image, None, pixel_range).pixels
    return _from_pillow(image, pixel_range)


def _decoded(
    file: bytes | str | os.PathLike[str], longest: int | None, pixel_range: PixelRange | None
) -> Decoded:
    if isinstance(file, bytes):
        return decode_with_size(file, longest, pixel_range)
    try:
        return decode_with_size(Path(file).read_bytes(), longest, pixel_range)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from error
    except UserError as error:
        raise UserError(f"Cannot read {file}: {error}") from error


def enlarged(found: Detections, pixels: np.ndarray, size: Size) -> Detections:
    """Scales detections from the reduced image `pixels` to the image's full `size`."""
    if size == size_of(pixels):
        return found
    boxes = found.boxes / np.tile(size_of(pixels), 2) * np.tile(size, 2)
    return Detections(boxes.astype(np.float32), found.scores, found.labels)


def _from_pillow(image: Image, pixel_range: PixelRange | None) -> np.ndarray:
    from PIL import Image, ImageOps

    if not isinstance(image, Image.Image):
        raise UserError(
            f"An image is a path, bytes, an RGB array or a PIL image, not {type(image).__name__}."
        )
    image = ImageOps.exif_transpose(image)
    if image.mode == "RGB" and not image.has_transparency_data:
        return as_array(np.asarray(image))
    file = io.BytesIO()  # the decoder has the rules for alpha and 16 bits
    image.save(file, "PNG" if image.has_transparency_data else "TIFF")
    return decode(file.getvalue(), None, pixel_range)
