"""Map images with more than 8 bits a channel to 8 bits, by one range of values for a dataset."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

PixelRange = tuple[float, float]  # the stored values that become black and white

_OUTLIER_PERCENT = 5  # of the images, at each end
_NARROW_BAND = 2 / 3  # darkest over brightest value. Thermal images lie above it.


def extremes(values: NDArray[np.generic]) -> PixelRange:
    """An image's darkest and brightest values, without isolated hot or dead pixels."""
    levels = np.ascontiguousarray(values, np.float32)
    if not (finite := np.isfinite(levels)).all():
        levels = np.where(finite, levels, levels[finite].min() if finite.any() else np.float32(0))
    smooth = cv2.medianBlur(levels, 3)
    return float(smooth.min()), float(smooth.max())


def choose_range(image_extremes: NDArray[np.floating]) -> PixelRange:
    """The range for images whose `extremes` are the rows of an (N, 2) array.

    A camera's usual output runs from 0 to the top of its bit depth, such as 4095, and keeping that
    range keeps its colours. Values that would be almost flat in such a range are stretched.
    """
    low = float(np.percentile(image_extremes[:, 0], _OUTLIER_PERCENT, method="higher"))
    high = float(np.percentile(image_extremes[:, 1], 100 - _OUTLIER_PERCENT, method="lower"))
    if low < high and (low < 0 or low > _NARROW_BAND * high or high < 0.25):
        return low, high
    return 0.0, float(2 ** max(math.ceil(high), 1).bit_length() - 1)


def to_8_bit(values: NDArray[np.generic], pixel_range: PixelRange | None) -> NDArray[np.uint8]:
    """Scale `values` from `pixel_range`, or from their own range if there is none."""
    if values.dtype == np.uint8:
        return np.asarray(values, np.uint8)
    low, high = pixel_range or choose_range(np.array([extremes(values)]))
    levels = values.astype(np.float32)
    levels -= low
    levels *= 255 / (high - low)
    np.nan_to_num(levels, copy=False)
    return np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)
