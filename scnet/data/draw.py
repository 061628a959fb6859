"""Boxes and their names, drawn over an image."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from scnet.text import printable

_FONT = cv2.FontFace("sans")
_LAST_GLYPH = "\u06ff"  # OpenCV's font has the European and Middle Eastern alphabets


def draw(
    image: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    scores: np.ndarray | None = None,
) -> np.ndarray:
    """A copy of an (H, W, 3) RGB image with (K, 4) xyxy boxes on it, the first box on top."""
    canvas = np.array(image, order="C")
    line = max(1, round(max(image.shape[:2]) / 450))
    for index in reversed(range(len(boxes))):
        label = int(labels[index])
        score = "" if scores is None else f" {scores[index]:.2f}"
        text = legible_name(classes[label], label) + score
        draw_box(canvas, boxes[index], _colour(label), text, line)
    return canvas


def draw_box(canvas: np.ndarray, box: np.ndarray, colour: list[int], text: str, line: int) -> None:
    """Draws one xyxy box on `canvas`, under its `text` if it has any."""
    left, top, right, bottom = (round(float(value)) for value in box)
    cv2.rectangle(canvas, (left, top), (right, bottom), colour, line)
    if text:
        _tag(canvas, text, (left, top), colour, size=7 + 5 * line)


def legible_name(name: str, label: int) -> str:
    """A class's name, after its index if the font would show question marks for it."""
    name = printable(name)
    return f"{label}: {name}" if max(name, default="") > _LAST_GLYPH else name


def _colour(label: int) -> list[int]:
    """Light colours, with hues a golden angle apart so that neighbouring classes differ most."""
    return [round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.6, 1)]


def _tag(
    canvas: np.ndarray, text: str, corner: tuple[int, int], colour: list[int], size: int
) -> None:
    """Writes `text` on a patch above `corner`, moved as needed to stay inside the image."""
    start, _, width, _ = cv2.getTextSize((0, 0), text, (0, 0), _FONT, size)
    width, height = width + 4, size * 5 // 4
    left = max(0, min(corner[0], canvas.shape[1] - width))
    top = max(0, corner[1] - height)
    cv2.rectangle(canvas, (left, top), (left + width, top + height), colour, cv2.FILLED)
    cv2.putText(canvas, text, (left + 2 - start, top + size), (0, 0, 0), _FONT, size)
