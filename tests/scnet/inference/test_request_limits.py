"""The files here state a size that their data does not fill, so decoding one would fail."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from scnet.errors import UserError
from scnet.inference.request_limits import check_request


def saved(format):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), format)
    return file.getvalue()


def png(side):
    content = saved("PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def jpeg(side):
    content = saved("JPEG")
    size = content.index(b"\xff\xc0") + 5
    return content[:size] + struct.pack(">HH", side, side) + content[size + 4 :]


def many_bands(side):
    bands, file = np.zeros((8, 8, 200), np.uint8), io.BytesIO()
    tifffile.imwrite(file, bands, photometric="minisblack", planarconfig="contig", metadata=None)
    file.seek(0)
    with tifffile.TiffFile(file) as content:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            content.pages.first.tags[name].overwrite(side)
    return file.getvalue()


def test_a_request_within_the_limits_passes():
    check_request([png(6000), jpeg(8000), many_bands(800), b"the decoder names this", b"II*\0"])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([png(8), png(12_600)], "Image 2 has more than the limit of 36,000,000"),
        ([png(100_000)], "limit of 36,000,000"),
        ([jpeg(9000)], "limit of 72,000,000"),
        ([many_bands(1000)], "limit of 36,000,000"),
        ([png(6000)] * 12, "Send fewer images"),
        ([png(8)] * 257, "may hold 256 images"),
    ],
    ids=["png", "past Pillow's limit", "jpeg", "bands", "in all", "count"],
)
def test_a_request_past_a_limit_is_refused(images, message):
    with pytest.raises(UserError, match=message):
        check_request(images)
