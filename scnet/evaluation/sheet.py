"""Captioned pictures in a grid, for the paper's Figures 8 and 9."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from scnet.data.letterbox import fitted, resize, size_of
from scnet.errors import UserError
from scnet.files import staged_file
from scnet.outputs import CREATOR, FileKind, claim_file
from scnet.text import printable

PANEL = 480  # the longest side of each picture, in pixels
FORMATS = (".png", ".jpg", ".jpeg", ".webp")
_CAPTION, _GAP = 26, 6

Panel = tuple[str, np.ndarray]  # a caption, and (H, W, 3) RGB


def to_panel(image: np.ndarray) -> np.ndarray:
    """An (H, W, 3) image at the size of a panel."""
    return resize(image, fitted(size_of(image), PANEL))


def arrange(rows: Sequence[Sequence[Panel]]) -> np.ndarray:
    """One RGB image of all the panels, each under its caption."""
    column = max(picture.shape[1] for row in rows for _, picture in row)
    column = max(column, PANEL // 2) + _GAP  # a thin picture still needs room for its caption
    heights = [max(picture.shape[0] for _, picture in row) + _CAPTION + _GAP for row in rows]
    sheet = np.full((sum(heights), column * max(map(len, rows)) + _GAP, 3), 255, np.uint8)
    top = 0
    for row, height in zip(rows, heights, strict=True):
        for place, (caption, picture) in enumerate(row):
            left = _GAP + place * column
            cell = sheet[top : top + height, left : left + column - _GAP]
            cell[:_CAPTION] = _caption(caption, cell.shape[1])
            cell[_CAPTION : _CAPTION + picture.shape[0], : picture.shape[1]] = picture
        top += height
    return sheet


def claim(out: Path, inputs: Sequence[Path]) -> AbstractContextManager[None]:
    """Claims `out` for a sheet that is made from the images `inputs`."""
    if out.suffix.lower() not in FORMATS:
        raise UserError(f"Cannot write a picture to {out}. Use one of {', '.join(FORMATS)}.")
    return claim_file(out, FileKind.PICTURES, *inputs)


def save(out: Path, sheet: np.ndarray) -> None:
    with staged_file(out) as staging:
        exif = Image.Exif()
        exif[ExifTags.Base.Software] = CREATOR
        Image.fromarray(sheet).save(staging, quality=90, exif=exif)


def _caption(text: str, width: int) -> np.ndarray:
    strip = np.full((_CAPTION, width, 3), 255, np.uint8)
    cv2.putText(strip, printable(text), (0, _CAPTION - 7), (30, 30, 30), cv2.FontFace("sans"), 15)
    return strip
