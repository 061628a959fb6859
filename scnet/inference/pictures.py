"""RGB pixels from anything that a detector accepts as an image."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from scnet.data.images import Decoded, decode, decode_with_size
from scnet.data.pixel_range import PixelRange, to_8_bit
from scnet.errors import UserError

type Picture = str | os.PathLike[str] | bytes | np.ndarray | Image.Image


def _is_colour(image: np.ndarray) -> bool:
    return image.shape[2:] == (3,) and image.size > 0


def is_8_bit_colour(image: Picture) -> bool:
    return isinstance(image, np.ndarray) and _is_colour(image) and image.dtype == np.uint8


def from_bgr(image: Picture) -> Picture:
    """An array of OpenCV's in RGB. Files and PIL images know their own order of channels."""
    if not isinstance(image, np.ndarray) or not _is_colour(image):
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.dtype == np.uint8 else image[..., ::-1]


def as_array(image: Picture, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Upright (H, W, 3) uint8 RGB pixels from anything that a detector accepts."""
    if isinstance(image, np.ndarray):
        if pixel_range and image.dtype == np.uint16:
            image = to_8_bit(np.dstack([image] * 3) if image.ndim == 2 else image, pixel_range)
        if not is_8_bit_colour(image):
            raise UserError(
                f"An image array must be (height, width, 3) uint8 RGB, not {image.shape} "
                f"{image.dtype}."
            )
        return image
    if isinstance(image, bytes | str | os.PathLike):
        return read_file(image, None, pixel_range).pixels
    return _from_pillow(image, pixel_range)


def read_file(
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


def _from_pillow(image: Image.Image, pixel_range: PixelRange | None) -> np.ndarray:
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
