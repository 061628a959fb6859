"""A split's images at the training size, decoded once if they all fit in memory."""

import numpy as np
import torch

from scnet.data.images import Pixels
from scnet.data.letterbox import fitted, resize
from scnet.data.shards import Split
from scnet.data.shared_memory import shared_zeros
from scnet.data.tiled_split import TiledSplit

CACHE_BYTES = 400 << 20


class ImageCache[Images: Split | TiledSplit]:
    """`cache[i]` is image i with its longest side at `longest`: the same pixels, kept or not.

    The store fills as images are asked for, and loader processes share it: it is a tensor,
    which PyTorch moves to shared memory when it hands one over.
    """

    def __init__(self, split: Images, longest: int, limit: int = CACHE_BYTES) -> None:
        self.split, self.longest = split, longest
        self._store: torch.Tensor | None = None
        pixels = longest**2 * split.sizes.min(axis=1) / split.sizes.max(axis=1)
        if 3 * pixels.sum() <= limit:
            lengths = [3 * np.prod(self._size(index)) for index in range(len(split))]
            self._starts = np.cumsum([len(split), *lengths])  # one "filled" flag an image leads
            self._store = shared_zeros(int(self._starts[-1]), torch.uint8)

    def __getitem__(self, index: int) -> Pixels:
        width, height = self._size(index)
        if self._store is None:
            return resize(self.split.image(index, self.longest), (width, height))
        store = self._store.numpy()
        kept = store[self._starts[index] : self._starts[index + 1]].reshape(height, width, 3)
        if not store[index]:
            kept[:] = resize(self.split.image(index, self.longest), (width, height))
            store[index] = True
        return kept

    def _size(self, index: int) -> tuple[int, int]:
        width, height = self.split.sizes[index].tolist()
        return fitted((width, height), self.longest)
