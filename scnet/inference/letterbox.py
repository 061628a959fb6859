"""The one way an image is fitted to a network.

The longest side goes to the model's size. The image sits at the top left, and the right and bottom
are padded only as far as the next multiple of 32, so a wide image costs less than a square one.
"""

from collections.abc import Iterator

import cv2
import numpy as np

PAD = 114
MULTIPLE = 32

Size = tuple[int, int]  # width, height


def size_of(image: np.ndarray) -> Size:
    """The width and height of an (H, W, 3) image."""
    return image.shape[1], image.shape[0]


def fitted(original: Size, longest: int) -> Size:
    """`original` scaled so that its longest side is `longest`."""
    scale = longest / max(original)
    return max(1, round(original[0] * scale)), max(1, round(original[1] * scale))


def padded(size: Size) -> Size:
    """`size` rounded up to what the network's coarsest stride divides."""
    return -(-size[0] // MULTIPLE) * MULTIPLE, -(-size[1] // MULTIPLE) * MULTIPLE


def resize_steps(size: Size, target: Size) -> Iterator[Size]:
    """The sizes on the way to `target`, halving while it is more than a factor of two away.

    One bilinear step over a larger factor skips pixels. Halving averages them all, as JPEG's
    reduced decoding does, and is several times quicker than an area filter.
    """
    while size[0] > 2 * target[0] and size[1] > 2 * target[1]:
        size = size[0] // 2, size[1] // 2
        yield size
    if size != target:
        yield target


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """An (H, W, 3) image at `size`; the same array if it has that size already."""
    for step in resize_steps(size_of(image), (int(size[0]), int(size[1]))):
        image = cv2.resize(image, step, interpolation=cv2.INTER_LINEAR)
    return image


def letterbox(image: np.ndarray, longest: int) -> np.ndarray:
    """An (H, W, 3) uint8 image resized and padded for the network."""
    size = fitted(size_of(image), longest)
    image = resize(image, size)
    width, height = padded(size)
    if (width, height) == size:
        return np.ascontiguousarray(image)
    bottom, right = height - size[1], width - size[0]
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(PAD,) * 3)


def restore(boxes: np.ndarray, original: Size, longest: int) -> np.ndarray:
    """(K, 4) xyxy boxes, from the letterboxed image's pixels to the original's, clipped to it."""
    extent = np.array(original * 2, np.float32)
    scale = extent / np.array(fitted(original, longest) * 2, np.float32)
    return np.minimum(np.maximum(boxes * scale, 0), extent)
