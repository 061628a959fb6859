"""The box of a COCO annotation, however the tool that wrote it understood the format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scnet.data.listing import AREA, X1, X2, Y1, Y2, Corners, bounds, number, rotated_bounds
from scnet.data.repairs import Repair

_SIZE_KEYS = (
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
    ("left", "top", "width", "height"),
)
_CORNER_KEYS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"))


def box_of(annotation: dict[str, Any]) -> tuple[Corners | None, Repair | None]:
    """An annotation's xyxy box, and the repair that it took. Raises ValueError with the cause."""
    if bbox := annotation.get("bbox"):
        attributes = annotation.get("attributes")
        if isinstance(attributes, dict) and (degrees := number(attributes.get("rotation") or 0)):
            return rotated_bounds(_corners(bbox), degrees), Repair.ROTATED
        return _corners(bbox), None
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        return _mask_bounds(segmentation), Repair.POLYGON
    points = _outline(segmentation)
    return bounds(points) if points else None, Repair.POLYGON


def _corners(bbox: object) -> Corners:
    if isinstance(bbox, dict):
        for keys in _CORNER_KEYS:
            if bbox.keys() >= set(keys):
                x1, y1, x2, y2 = (number(bbox[key]) for key in keys)
                return x1, y1, x2, y2
        bbox = next(
            ([bbox[k] for k in keys] for keys in _SIZE_KEYS if bbox.keys() >= set(keys)), bbox
        )
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f'"bbox" must be [x, y, width, height], not {bbox!r:.60}')
    x, y, width, height = map(number, bbox)
    return x, y, x + width, y + height


def _outline(segmentation: object) -> list[float]:
    """All the points of an object's polygons, as [x, y, x, y, ...]."""
    if not isinstance(segmentation, list):
        return []
    polygons = segmentation if all(isinstance(p, list) for p in segmentation) else [segmentation]
    if any(len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    return [number(value) for polygon in polygons for value in polygon]


def _mask_bounds(mask: dict[str, Any]) -> Corners:
    """The bounds of a run-length encoded mask, whose runs are a string or a list."""
    import hotcoco

    try:
        x, y, width, height = np.ravel(hotcoco.mask.to_bbox(mask)).tolist()
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ValueError(f"its run-length mask is not valid ({error})") from None
    return x, y, x + width, y + height


def mend_convention(rows: NDArray[np.float64], sizes: NDArray[np.float64]) -> bool:
    """Reread one file's rows in place if their areas prove that "bbox" held corners.

    `sizes` (K, 2) has the declared size of each row's image, or NaN. Returns whether the rows
    changed. Raises ValueError if they seem to follow another convention, and nothing proves it.
    """
    starts = rows[:, [X1, Y1]]
    seconds = rows[:, [X2, Y2]] - starts  # the third and fourth values, as written
    if (rows[:, [X2, Y2]] <= 1.5).all() and not (sizes <= 2).any():
        raise ValueError("its boxes look like fractions of the image")
    overflowing = (starts + seconds > 1.1 * sizes).any(axis=1).sum()
    is_suspect = overflowing > max(2, len(rows) / 4)
    if (seconds > starts).all() and not (seconds > sizes + 1).any():
        as_corners, as_sizes = (
            np.isclose(sides.prod(axis=1), rows[:, AREA], rtol=1e-3).mean()
            for sides in (seconds - starts, seconds)
        )
        if as_corners > 0.9 > as_sizes:
            rows[:, [X2, Y2]] = seconds
            return True
        if is_suspect:
            raise ValueError("its boxes look like corners, [x1, y1, x2, y2]")
    if is_suspect and not ((starts + seconds / 2 > sizes + 1) | (starts - seconds / 2 < -1)).any():
        raise ValueError("its boxes look like [centre x, centre y, width, height]")
    return False
