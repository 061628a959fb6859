"""TIFF files with several bands, which Pillow misreads or cannot open."""

import io
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from scnet.data import limits

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Bands(NamedTuple):
    """Stored values (H, W, bands), whether the last band is transparency, and the orientation."""

    values: NDArray[np.generic]
    has_alpha: bool
    orientation: int


def read_bands(data: bytes) -> Bands | None:
    """The bands of the first image, or None for a plain grey, palette, CMYK or 8-bit RGB file."""
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page, (image, pixels) = file.pages.first, _first_image(file)
            grey_or_rgb = page.photometric in (1, 2)
            plain_rgb = page.photometric == 2 and page.bitspersample == 8 and not page.extrasamples
            if not grey_or_rgb or plain_rgb or image.axes not in ("YXS", "SYX", "CYX"):
                return None
            if pixels > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            values = image.asarray(maxworkers=1)
            tagged_alpha = tuple(page.extrasamples) in ((1,), (2,))
            orientation = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
    except Image.DecompressionBombError, MemoryError:
        raise
    except Exception as error:  # each codec raises its own kind on a damaged file
        raise OSError(error) from None
    values = values if image.axes == "YXS" else np.moveaxis(values, 0, 2)
    return Bands(values, tagged_alpha and _is_mask(values[..., -1]), orientation)


def stated_pixels(data: bytes) -> int:
    """The pixels of the first image, from its tags. 0 if those are unreadable."""
    import tifffile

    with suppress(Exception), tifffile.TiffFile(io.BytesIO(data)) as file:
        return _first_image(file)[1]
    return 0


def _first_image(file: Any) -> tuple[Any, int]:
    """The image and its number of pixels. With many bands, four values count as a pixel."""
    page = file.pages.first
    # Microscopes store each channel as a page of its own.
    image = file.series[0] if file.series[0].axes == "CYX" else page
    return image, max(page.imagewidth * page.imagelength, math.prod(image.shape) // 4)


def _is_mask(band: NDArray[np.generic]) -> bool:
    """Tools tag a fourth band as alpha even if it is infrared. Real alpha is mostly all or none."""
    opaque = 1 if band.dtype.kind == "f" else np.iinfo(band.dtype.name).max
    return bool(np.mean((band == 0) | (band == opaque)) > 0.9)
