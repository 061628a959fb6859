"""The one way an image is fitted to a network.

The longest side goes to the model's size. The image sits at the top left, and the right and bottom
are padded only as far as the next multiple of 32, so a wide image costs less than a square one.
"""

from functools import lru_cache

import cv2
import numpy as np

PAD = 114
MULTIPLE = 32

Size = tuple[int, int]  # width, height

# A camera's frames all have one size. After the pause between two of them the processor's caches
# are cold, and even this arithmetic takes several percent of a small model's time.
_remembered = lru_cache(64)


def size_of(image: np.ndarray) -> Size:
    """The width and height of an (H, W, 3) image."""
    return image.shape[1], image.shape[0]


@_remembered
def fitted(original: Size, longest: int) -> Size:
    """`original` scaled so that its longest side is `longest`."""
    scale = longest / max(original)
    return max(1, round(original[0] * scale)), max(1, round(original[1] * scale))


def padded(size: Size) -> Size:
    """`size` rounded up to what the network's coarsest stride divides."""
    return -(-size[0] // MULTIPLE) * MULTIPLE, -(-size[1] // MULTIPLE) * MULTIPLE


def input_size(image: np.ndarray, longest: int) -> Size:
    """The size of an image after `letterbox`."""
    return padded(fitted(size_of(image), longest))


@_remembered
def _resize_plan(size: Size, target: Size) -> tuple[int, np.ndarray | None]:
    """How often to halve an image, and then the map from pixels of `target` to its own, if any.

    One bilinear step over a factor past two skips pixels, which costs accuracy. Halving averages
    them all, as JPEG's reduced decoding does, and is several times quicker than an area filter.
    """
    halvings, x, y = 0, size[0] / target[0], size[1] / target[1]
    while min(x, y) >= 2:
        halvings, x, y = halvings + 1, x / 2, y / 2
    return halvings, None if x == y == 1 else np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])


def resize(image: np.ndarray, size: Size, out: np.ndarray | None = None) -> np.ndarray:
    """An (H, W, 3) image at `size`, in `out` if that is given. Otherwise it may be `image`."""
    halvings, source = _resize_plan(size_of(image), size)
    for _ in range(halvings):
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height))
    if source is not None:
        # Unlike `cv2.resize`, a warp keeps the true scale when halving has dropped an odd row.
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, source, size, out, flags, cv2.BORDER_REPLICATE)
    if out is None:
        return image
    out[...] = image
    return out


def letterbox(image: np.ndarray, longest: int, out: np.ndarray | None = None) -> np.ndarray:
    """An (H, W, 3) uint8 image resized and padded for the network, in `out` if that is given."""
    width, height = size = fitted(size_of(image), longest)
    if out is None:
        out = np.empty((*padded(size)[::-1], 3), np.uint8)
    resize(image, size, out[:height, :width])
    if size_of(out) != size:
        out[height:] = PAD
        out[:height, width:] = PAD
    return out


def restore(boxes: np.ndarray, original: Size, longest: int) -> np.ndarray:
    """(K, 4) xyxy boxes, from the letterboxed image's pixels to the original's, clipped to it."""
    scale, extent = _scale_and_extent(original, longest)
    return np.minimum(np.maximum(boxes * scale, 0), extent)


@_remembered
def _scale_and_extent(original: Size, longest: int) -> tuple[np.ndarray, np.ndarray]:
    extent = np.array(original * 2, np.float32)
    return extent / np.array(fitted(original, longest) * 2, np.float32), extent
