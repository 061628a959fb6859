"""An encoder's features on disk, so that a CPU computes them once for each image."""

import io
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from scnet.data.disk_cache import DiskCache
from scnet.data.images import Pixels
from scnet.data.letterbox import letterbox
from scnet.files import digest
from scnet.training.device import to_input

if TYPE_CHECKING:
    from scnet.model.encoder import Encoder

DISK_LIMIT = 20 << 30  # or half of the free disk, if that is less


def caches_features(device: torch.device) -> bool:
    """A GPU is quick enough to encode each sample as it comes."""
    return device.type == "cpu"


class FeatureCache:
    """`cache(image)` is (H / 16, W / 16, channels) in float16, for the image after padding.

    A file is named by the encoder's weights and the image's pixels, so runs and datasets share
    it. Files are memory-mapped, so the system can reclaim their memory at any time.
    """

    def __init__(self, encoder: Encoder, dtype: torch.dtype, limit: int = DISK_LIMIT) -> None:
        self.encoder, self.dtype = encoder, dtype
        self._disk = DiskCache("features", limit, "further images are encoded each time")
        self._paths: dict[Hashable, Path] = {}

    def __call__(self, image: Pixels, name: Hashable = None) -> NDArray[np.float16]:
        """An image that has a `name` is hashed only the first time."""
        if (path := self._paths.get(name)) is None:
            pixels = letterbox(image, max(image.shape[:2]))
            path = self._folder / f"{digest(pixels.shape, pixels.tobytes())}.npy"
            if name is not None:
                self._paths[name] = path
        with suppress(OSError, ValueError, EOFError):  # absent, or cut short by a power failure
            kept = np.load(path, mmap_mode="c")
            self._disk.mark_used(path)
            return np.asarray(kept)
        pixels = letterbox(image, max(image.shape[:2]))
        with torch.inference_mode():
            images = to_input(torch.from_numpy(pixels)[None], torch.device("cpu"), self.dtype)
            features = self._runner(images)[0].permute(1, 2, 0).half().contiguous().numpy()
        np.save(file := io.BytesIO(), features)
        self._disk.keep(path, file.getvalue())
        return features

    @property
    def full(self) -> bool:
        return self._disk.full

    def as_encoder(self) -> nn.Module:
        """A cached replacement for a network's encoder, for images with no augmentation."""

        def encode(images: Tensor) -> Tensor:
            pixels = (images * 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()
            return torch.from_numpy(np.stack([*map(self, pixels)])).float().permute(0, 3, 1, 2)

        module = nn.Module()
        module.forward = encode
        return module

    # Both are lazy, since a checkpoint may replace the encoder's projection.
    @cached_property
    def _runner(self) -> Encoder:
        return self.encoder.copy_in(self.dtype)

    @cached_property
    def _folder(self) -> Path:
        weights = (value.numpy().tobytes() for value in self.encoder.state_dict().values())
        return self._disk.root / digest(self.dtype, *weights)
