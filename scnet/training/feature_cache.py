"""An encoder's features on disk, so that a CPU computes them once for each image."""

import os
import shutil
import time
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from scnet.data.images import Pixels
from scnet.data.letterbox import letterbox
from scnet.files import digest, user_cache
from scnet.progress import say
from scnet.training.device import to_input

if TYPE_CHECKING:
    from scnet.model.encoder import Encoder

DISK_LIMIT = 20 << 30  # or half of the free disk, if that is less
_LOOK_EVERY = 256 << 20  # bytes written between checks of the free space
_CLOCK_SLACK = 2  # seconds by which a file's time may lag the clock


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
        self.root = user_cache() / "features"
        self.root.mkdir(parents=True, exist_ok=True)
        self._paths: dict[Hashable, Path] = {}
        self.limit, self._started, self._room, self._full = limit, time.time(), 0, False

    def __call__(self, image: Pixels, name: Hashable = None) -> NDArray[np.float16]:
        """An image that has a `name` is hashed only the first time."""
        if (path := self._paths.get(name)) is None:
            pixels = letterbox(image, max(image.shape[:2]))
            path = self._folder / f"{digest(pixels.shape, pixels.tobytes())}.npy"
            if name is not None:
                self._paths[name] = path
        with suppress(OSError, ValueError, EOFError):  # absent, or cut short by a power failure
            kept = np.load(path, mmap_mode="c")
            os.utime(path)
            return np.asarray(kept)
        pixels = letterbox(image, max(image.shape[:2]))
        with torch.inference_mode():
            images = to_input(torch.from_numpy(pixels)[None], torch.device("cpu"), self.dtype)
            features = self._runner(images)[0].permute(1, 2, 0).half().contiguous().numpy()
        self._keep(features, path)
        return features

    def _keep(self, features: NDArray[np.float16], path: Path) -> None:
        if self._room <= 0 and not self._full:  # other runs write too, so look again often
            self._room = min(_make_room(self.root, self.limit, self._started), _LOOK_EVERY)
            if self._room <= 0:
                self._full = True
                say("The feature cache is full, so further images are encoded each time.")
        if not self._full:
            self._room -= features.nbytes
            staging = path.with_name(f"{os.getpid()}.npy")
            try:
                np.save(staging, features)
                staging.replace(path)
            except OSError:  # on a full disk, go on without caching
                staging.unlink(missing_ok=True)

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
        folder = self.root / digest(self.dtype, *weights)
        folder.mkdir(exist_ok=True)
        return folder


def _make_room(root: Path, limit: int, started: float) -> int:
    """Delete the oldest files not used since `started`, and return the bytes that may be added."""
    files = []
    for path in root.glob("*/*.npy"):
        with suppress(FileNotFoundError):  # another run may be doing the same
            files.append(((status := path.stat()).st_mtime, status.st_size, path))
    used = sum(size for _, size, _ in files)
    limit = min(limit, (shutil.disk_usage(root).free + used) // 2)
    for last_use, size, path in sorted(files):
        if used <= 0.9 * limit or last_use >= started - _CLOCK_SLACK:
            break
        path.unlink(missing_ok=True)
        used -= size
    return limit - used
