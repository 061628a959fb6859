"""The one image decoder, for preparation, training and prediction alike."""

import io
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from scnet.data import limits, tiff
from scnet.data.pixel_range import PixelRange, to_8_bit
from scnet.errors import UserError

Pixels = NDArray[np.uint8]

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".avif", ".gif"}
    | {".tif", ".tiff", ".ppm", ".pgm", ".jp2"}
)
# HEIC needs an HEVC decoder, and those are under the GPL or LGPL.
HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
HEIC_REFUSAL = "HEIC photos are not supported. Convert them to JPEG"
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
# Named so that Pillow never tries a format that runs another program, such as EPS.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000")
_JPEG_FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
_LARGE_JPEG = 10_000_000  # pixels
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


class StoredImage(NamedTuple):
    """Like `Decoded`, but `values` (H, W, 3) keep the file's bit depth."""

    values: NDArray[np.generic]
    size: tuple[int, int]
    orientation: int
    unused_bands: int


def decode(
    data: bytes, longest: int | None = None, pixel_range: PixelRange | None = None
) -> Pixels:
    """Turn an image file's bytes into upright RGB, uint8 (H, W, 3).

    With `longest`, a JPEG may come back at 1/2, 1/4 or 1/8 of its size, which is much quicker,
    but never with its longest side below `longest`. An image of more than 8 bits a channel is
    scaled from `pixel_range`, or from its own range if there is none.
    """
    return decode_with_size(data, longest, pixel_range).pixels


def decode_with_size(
    data: bytes, longest: int | None = None, pixel_range: PixelRange | None = None
) -> Decoded:
    """Like `decode`, and also tell the size that boxes refer to."""
    values, size, orientation, _ = read_image(data, longest)
    return Decoded(to_8_bit(values, pixel_range), size, orientation)


def read_image(data: bytes, longest: int | None = None) -> StoredImage:
    """Like `decode_with_size`, without the scaling to 8 bits."""
    try:
        values, (width, height), orientation, unused_bands = _read_unturned(data, longest)
    except Image.DecompressionBombError:
        raise ImageTooLargeError(
            f"the image has more than the limit of {limits.IMAGE_PIXELS:,} pixels"
        ) from None
    except Image.UnidentifiedImageError:
        is_heic = data[4:12] in _HEIC_BRANDS
        raise UserError(HEIC_REFUSAL if is_heic else "not an image in a known format") from None
    except (OSError, ValueError, SyntaxError, EOFError, cv2.error) as error:
        raise UserError(f"the image is truncated or damaged ({error})") from None
    size = (height, width) if TURNS[orientation][0] else (width, height)
    return StoredImage(_upright(values, orientation), size, orientation, unused_bands)


def stated_pixels(data: bytes) -> int:
    """The pixels that decoding would produce, from the header alone. 0 if that is unreadable."""
    pixels = tiff.stated_pixels(data) if data.startswith(tiff.SIGNATURES) else 0
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            return max(pixels, image.width * image.height)
    except Image.DecompressionBombError:
        return limits.IMAGE_PIXELS + 1
    except OSError, ValueError, SyntaxError, EOFError:
        return pixels


def _read_unturned(data: bytes, longest: int | None) -> StoredImage:
    if data.startswith(tiff.SIGNATURES) and (bands := tiff.read_bands(data)):
        height, width, count = bands.values.shape
        colours = count - bands.has_alpha
        return StoredImage(
            _first_bands(bands.values, bands.has_alpha),
            (width, height),
            bands.orientation if bands.orientation in TURNS else 1,
            colours - (3 if colours >= 3 else 1),
        )
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        if image.width * image.height > limits.IMAGE_PIXELS:
            raise Image.DecompressionBombError
        if image.format in ("JPEG", "MPO"):
            values: NDArray[np.generic] = _jpeg_pixels(image, data, longest)
        elif image.mode.startswith(("I", "F")):
            values = _first_bands(np.asarray(image)[..., None], has_alpha=False)
        elif _is_16_bit_colour(image, data):
            values = _16_bit_colour(data)
        else:
            values = _8_bit_pixels(image)
        return StoredImage(values, image.size, _orientation(image), 0)


def _8_bit_pixels(image: Image.Image) -> Pixels:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _first_bands(bands: NDArray[Any], has_alpha: bool) -> NDArray[np.generic]:
    """The first three bands as RGB, or the first as grey if there are fewer."""
    rgb = bands[..., :3] if bands.shape[2] - has_alpha >= 3 else bands[..., :1].repeat(3, axis=2)
    if has_alpha and bands.dtype == np.uint8:
        return _8_bit_pixels(Image.fromarray(np.dstack([rgb, bands[..., -1]])))
    if has_alpha:  # the brightest value stands for white, as the pixel range is not known yet
        rgb = np.where(bands[..., -1:] == 0, rgb.max(), rgb)
    return np.ascontiguousarray(rgb, np.uint8 if rgb.dtype == np.uint8 else np.float32)


def _is_16_bit_colour(image: Image.Image, data: bytes) -> bool:
    """Pillow would keep only the high byte of these, which is almost black for a 12-bit camera."""
    if image.format == "PNG":
        return data[24] == 16  # the bit depth in the header
    return image.format == "PPM" and data[:64].split()[3:4] == [b"65535"]  # its maximum value


def _16_bit_colour(data: bytes) -> NDArray[np.generic]:
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgr is None:
        raise OSError("its 16-bit data cannot be decoded")
    return _first_bands(bgr[..., [2, 1, 0, 3][: bgr.shape[2]]], has_alpha=bgr.shape[2] == 4)


def _jpeg_pixels(image: Image.Image, data: bytes, longest: int | None) -> Pixels:
    """OpenCV is quicker than Pillow, which copies the pixels twice."""
    if image.mode not in ("RGB", "L"):
        with suppress(OSError):
            return _8_bit_pixels(image)
        return _jpeg_without_end_marker(data)
    spare = max(image.size) // longest if longest else 1
    reduction = next((flag for factor, flag in _JPEG_REDUCTIONS if factor <= spare), 0)
    is_large = not reduction and image.width * image.height > _LARGE_JPEG
    if is_large and data.endswith(b"\xff\xd9"):  # only OpenCV notices a file that is cut off
        return _large_jpeg_pixels(data)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _JPEG_FLAGS | reduction)
    return _jpeg_without_end_marker(data) if pixels is None else np.asarray(pixels, np.uint8)


def _large_jpeg_pixels(data: bytes) -> Pixels:
    """The same pixels as OpenCV's, without its one copy, which doubles the time and the memory."""
    import imagecodecs

    try:
        return np.asarray(imagecodecs.jpeg8_decode(data, outcolorspace="RGB"), np.uint8)
    except imagecodecs.Jpeg8Error as error:
        raise OSError(str(error)) from None


def _jpeg_without_end_marker(data: bytes) -> Pixels:
    """Some cameras omit the marker. The pixels are whole if bytes added after them change none."""
    first, second = (
        _8_bit_pixels(Image.open(io.BytesIO(data + filler * 64 + b"\xff\xd9"), formats=["JPEG"]))
        for filler in (b"\0", b"\xb7")
    )
    if not np.array_equal(first, second):
        raise OSError("its JPEG data ends early")
    return first


def _orientation(image: Image.Image) -> int:
    """Ask after loading: Pillow turns a TIFF itself as it loads, and then drops the tag."""
    if "exif" not in image.info:
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError, OSError:  # broken metadata does not spoil the pixels
        return 1
    return int(orientation) if orientation in TURNS else 1


def _upright(values: NDArray[Any], orientation: int) -> NDArray[np.generic]:
    swap, mirror_x, mirror_y = TURNS[orientation]
    if swap:
        values = cv2.transpose(values)
    if mirror_x:
        values = cv2.flip(values, 1)
    if mirror_y:
        values = cv2.flip(values, 0)
    return values
