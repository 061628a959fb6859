"""The most that one request to a served model may ask for.

A small file can hold a huge image, so the limits are checked on the headers, before any decoding.
"""

from collections.abc import Sequence

from scnet.data.images import stated_pixels
from scnet.errors import UserError

IMAGES = 256
IMAGE_PIXELS = 36_000_000  # an 8K frame fits
JPEG_PIXELS = 72_000_000  # a JPEG is decoded at a reduced size
REQUEST_PIXELS = 400_000_000


def check_request(images: Sequence[bytes]) -> None:
    """UserError if these image files are past a limit."""
    if len(images) > IMAGES:
        raise UserError(f"A request may hold {IMAGES} images, and this one has {len(images)}.")
    total = 0
    for number, image in enumerate(images, 1):
        limit = JPEG_PIXELS if image.startswith(b"\xff\xd8") else IMAGE_PIXELS
        if (pixels := stated_pixels(image)) > limit:
            raise UserError(f"Image {number} has more than the limit of {limit:,} pixels.")
        total += pixels
    if total > REQUEST_PIXELS:
        raise UserError(
            f"A request may hold {REQUEST_PIXELS:,} pixels, and this one has {total:,}. "
            "Send fewer images at once."
        )
