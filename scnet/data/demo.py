"""A generated dataset, so that the pipeline runs with no download.

Shapes lie on cluttered backgrounds at many sizes, tilted and partly hidden. Colour narrows an
object to two classes most of the time, which a small network learns within seconds. The rest takes
the outline, so better networks score higher. Every class looks the same in a mirror.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scnet.data.images import Pixels
from scnet.errors import UserError
from scnet.files import staged_folder, write_json

Outline = NDArray[np.float64]  # (points, 2)

_MARKER = ".scnet-demo"
_OFF_COLOUR_SHARE = 0.15
_MOST_OBJECTS = 6
_SUBPIXEL_BITS = 4


def _polygon(corners: int, radii: tuple[float, ...] = (1.0,), turn: float = 0.0) -> Outline:
    angles = (np.arange(corners) + turn) * 2 * np.pi / corners
    return np.stack([np.sin(angles), -np.cos(angles)], axis=1) * np.resize(radii, corners)[:, None]


def _cross(arm: float = 0.33) -> Outline:
    quarter = np.array([-arm - 1j, arm - 1j, arm - arm * 1j])
    points = np.concatenate([quarter * 1j**turn for turn in range(4)])
    return np.stack([points.real, points.imag], axis=1)


# name -> (its outer outline and any hole, its usual hue out of 180)
_SHAPES: dict[str, tuple[list[Outline], int]] = {
    "cross": ([_cross()], 0),
    "disc": ([_polygon(32)], 0),
    "frame": ([_polygon(4, (1.3,), 0.5), _polygon(4, (0.75,), 0.5)], 60),
    "ring": ([_polygon(32), _polygon(32, (0.55,))], 120),
    "star": ([_polygon(10, (1.1, 0.5))], 120),
    "triangle": ([_polygon(3, (1.2,))], 60),
}
CLASSES = tuple(_SHAPES)


def write_demo(out: Path, *, kind: str, train: int, val: int, size: int, seed: int = 0) -> None:
    """Write `size`-pixel images: in COCO's layout for "detection", else in class folders."""
    writers = {"detection": _write_detection, "classification": _write_classification}
    if kind not in writers:
        raise UserError(f"A demo set is for {' or '.join(writers)}, not {kind!r}.")
    if size < 32 or min(train, val) < 1:
        raise UserError("A demo set needs a size of 32 or more, and an image in each split.")
    with staged_folder(out, marker=_MARKER) as folder:
        (folder / _MARKER).touch()
        for number, (split, count) in enumerate({"train": train, "val": val}.items()):
            rng = np.random.default_rng([seed, number, list(writers).index(kind)])
            writers[kind](folder / split, count, size, rng)


def _write_detection(folder: Path, count: int, size: int, rng: np.random.Generator) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id in range(1, count + 1):
        image = _background(size, rng)
        for label, centre, radius in _scatter(size, rng):
            box = _draw_object(image, label, centre, radius, rng)
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": label + 1}
            annotations.append({**ids, "bbox": box})
        name = f"{image_id:06d}.jpg"
        _save(folder / name, image, rng)
        images.append({"id": image_id, "file_name": name, "width": size, "height": size})
    categories = [{"id": label + 1, "name": name} for label, name in enumerate(CLASSES)]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    write_json(folder / "annotations.json", labels)


def _write_classification(folder: Path, count: int, size: int, rng: np.random.Generator) -> None:
    for number in range(count):
        label = number % len(CLASSES)
        image = _background(size, rng)
        _draw_object(
            image, label, rng.uniform(0.4, 0.6, 2) * size, rng.uniform(0.15, 0.35) * size, rng
        )
        _save(folder / CLASSES[label] / f"{number:06d}.jpg", image, rng)


def _scatter(size: int, rng: np.random.Generator) -> list[tuple[int, Outline, float]]:
    """Choose (label, centre, radius) for objects that may overlap, but never bury each other."""
    placed: list[tuple[int, Outline, float]] = []
    for _ in range(rng.integers(2, _MOST_OBJECTS + 1)):
        radius = size * float(np.exp(rng.uniform(np.log(0.055), np.log(0.2))))
        centre = rng.uniform(radius, size - radius, 2)
        if all(np.hypot(*(centre - other)) > 0.9 * (radius + reach) for _, other, reach in placed):
            placed.append((int(rng.integers(len(CLASSES))), centre, radius))
    return placed


def _background(size: int, rng: np.random.Generator) -> Pixels:
    """Soft dull patches, crossed by strokes as bright as the objects."""
    patches = rng.uniform(30, 120, (5, 5, 1)) + rng.uniform(-20, 20, (5, 5, 3))
    image = cv2.resize(patches.astype(np.uint8), (size, size), interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(3, 9)):
        points = rng.uniform(0, size, 2) + rng.normal(0, size / 8, (3, 2))
        colour = _colour(rng.uniform(0, 180), rng)
        cv2.polylines(image, [points.astype(np.int32)], False, colour, 1 + size // 200, cv2.LINE_AA)
    return np.asarray(image, np.uint8)


def _colour(hue: float, rng: np.random.Generator) -> list[int]:
    hsv = np.array([[[hue % 180, rng.uniform(130, 255), rng.uniform(160, 255)]]]).astype(np.uint8)
    return [int(value) for value in cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0]]


def _draw_object(
    image: Pixels, label: int, centre: Outline, radius: float, rng: np.random.Generator
) -> list[float]:
    """Draw one shape, and return its box as COCO's [x, y, w, h]."""
    outlines, hue = _SHAPES[CLASSES[label]]
    angle, stretch = rng.uniform(-0.4, 0.4), np.exp(rng.uniform(-0.2, 0.2))
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    placed = [(o * [stretch, 1 / stretch]) @ rotation * radius + centre for o in outlines]
    overhang = (placed[0].max(axis=0) - len(image)).clip(0) + placed[0].min(axis=0).clip(None, 0)
    placed = [points - overhang for points in placed]
    spread = 90 if rng.random() < _OFF_COLOUR_SHARE else 15
    colour = _colour(hue + rng.uniform(-spread, spread), rng)
    # OpenCV puts whole coordinates at pixel centres; boxes put them at pixel corners.
    fixed = [np.rint((points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32) for points in placed]
    cv2.fillPoly(image, fixed, colour, cv2.LINE_AA, _SUBPIXEL_BITS)
    low, high = placed[0].min(axis=0), placed[0].max(axis=0)
    return [round(float(value), 2) for value in (*low, *(high - low))]


def _save(path: Path, image: Pixels, rng: np.random.Generator) -> None:
    grain = rng.integers(0, 24, (*image.shape[:2], 1), np.uint8).repeat(3, axis=2)
    _, data = cv2.imencode(".jpg", cv2.add(image, grain), [cv2.IMWRITE_JPEG_QUALITY, 88])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.tobytes())
