"""The one image decoder, for preparation, training and prediction alike."""

import io
import warnings
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from scnet.data import limits
from scnet.errors import UserError

Pixels = NDArray[np.uint8]

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".avif", ".gif"}
    | {".tif", ".tiff", ".ppm", ".pgm", ".jp2"}
)
# Named so that Pillow never tries a format that runs another program, such as EPS.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000")
_JPEG_FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
# These flags carry the scale alone; the colour order comes from _JPEG_FLAGS.
_JPEG_REDUCTIONS = (
    (8, cv2.IMREAD_REDUCED_GRAYSCALE_8),
    (4, cv2.IMREAD_REDUCED_GRAYSCALE_4),
    (2, cv2.IMREAD_REDUCED_GRAYSCALE_2),
)
# EXIF orientation -> what makes the pixels upright: (swap the axes, then mirror x, mirror y).
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}

# Pillow warns below limits.IMAGE_PIXELS, which is checked here before any pixel is decoded.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class ImageTooLargeError(UserError):
    """An image past the pixel limit: refused, where a damaged one is only skipped."""


class Decoded(NamedTuple):
    """Upright pixels, perhaps reduced, with the full upright (w, h) and the EXIF orientation."""

    pixels: Pixels
    size: tuple[int, int]
    orientation: int


def decode(data: bytes, longest: int | None = None) -> Pixels:
    """Turn an image file's bytes into upright RGB, uint8 (H, W, 3).

    With `longest`, a JPEG may come back at 1/2, 1/4 or 1/8 of its size, which is much quicker,
    but never with its longest side below `longest`.
    """
    return decode_with_size(data, longest).pixels


def decode_with_size(data: bytes, longest: int | None = None) -> Decoded:
    """Like `decode`, and also tell the size that boxes refer to."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            pixels = _stored_pixels(image, data, longest)
            width, height = image.size
            orientation = _orientation(image)
    except Image.DecompressionBombError:
        raise ImageTooLargeError(
            f"the image has more than the limit of {limits.IMAGE_PIXELS:,} pixels"
        ) from None
    except Image.UnidentifiedImageError:
        raise UserError("not an image in a known format") from None
    except (OSError, ValueError, SyntaxError, EOFError, cv2.error) as error:
        raise UserError(f"the image is truncated or damaged ({error})") from None
    size = (height, width) if TURNS[orientation][0] else (width, height)
    return Decoded(_upright(pixels, orientation), size, orientation)


def _stored_pixels(image: Image.Image, data: bytes, longest: int | None) -> Pixels:
    if image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L"):
        return _jpeg_pixels(data, max(image.size) // longest if longest else 1)
    if image.mode.startswith(("I", "F")):
        return np.repeat(_eight_bit(np.asarray(image))[..., None], 3, axis=2)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _jpeg_pixels(data: bytes, spare: int) -> Pixels:
    """OpenCV decodes straight into the array, which saves Pillow's two copies."""
    reduction = next((flag for factor, flag in _JPEG_REDUCTIONS if factor <= spare), 0)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _JPEG_FLAGS | reduction)
    if pixels is None:
        raise OSError("its JPEG data cannot be decoded")
    return np.asarray(pixels, np.uint8)


def _eight_bit(grey: NDArray[np.generic]) -> Pixels:
    """Scale deep grey by the range in use, so that a 12-bit camera's image is not black."""
    values = np.nan_to_num(grey.astype(np.float32), posinf=0).clip(0)
    peak = float(values.max())
    # White moves from one range to the next by degrees, so that like images stay alike.
    ranges = (1, 255, 4095, 65535) if grey.dtype.kind == "f" else (255, 4095, 65535)
    knots = [knot for low, high in pairwise(ranges) for knot in ((low, low), (3 * low, high))]
    peaks, whites = zip(*knots, strict=True)
    white = max(float(np.interp(peak, peaks, whites)), peak)
    return np.rint(values * (255 / white)).astype(np.uint8)


def _orientation(image: Image.Image) -> int:
    """Ask after loading: Pillow turns a TIFF itself as it loads, and then drops the tag."""
    if "exif" not in image.info:
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, OSError):  # broken metadata does not spoil the pixels
        return 1
    return int(orientation) if orientation in TURNS else 1


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    swap, mirror_x, mirror_y = TURNS[orientation]
    if swap:
        pixels = np.asarray(cv2.transpose(pixels), np.uint8)
    if mirror_x:
        pixels = np.asarray(cv2.flip(pixels, 1), np.uint8)
    if mirror_y:
        pixels = np.asarray(cv2.flip(pixels, 0), np.uint8)
    return pixels
