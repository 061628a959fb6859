"""One row of a YOLO label file: a box, a polygon or a pose, with or without a confidence."""

import re
from collections.abc import Sequence

from scnet.data.listing import Corners, bounds, number

Values = Sequence[float]  # a row after its class

_OVERSHOOT = 0.5  # a fraction further outside 0..1 than this is no rounding error
_MARGIN = 0.02


def numbers(text: str) -> list[float]:
    """A row's class and values. Raises ValueError with the cause."""
    fields = text.partition("#")[0].split()
    if len(fields) == 1:
        fields = re.split("[,;]", fields[0].rstrip(",;"))
    try:
        return [number(field.rstrip(",;")) for field in fields]
    except ValueError as error:
        if fields[0][:1].isalpha() and len(fields) >= 5:
            raise ValueError(
                f"the row starts with the name {fields[0]!r:.40}, as in OIDv4 ToolKit and KITTI "
                "labels, which are not read. A YOLO row has a class number and four fractions"
            ) from None
        raise error from None


def parse(text: str, has_keypoints: bool) -> tuple[int, Corners, bool]:
    """A row's class number, its xyxy box in fractions, and whether it was a polygon."""
    own, *values = numbers(text)
    if len(values) == 7 and text.count(",") >= 7 and max(values[:3]) > 1 + _OVERSHOOT:
        raise ValueError(
            "the row has 8 values in pixels, as in VisDrone's labels, which are not read. "
            "Convert them to YOLO rows: a class number and four fractions"
        )
    if own < 0 or not own.is_integer():
        raise ValueError(f"the class {own:g} is not a whole number from 0 up")
    if len(values) < 4:
        raise ValueError(
            f"the row has {len(values) + 1} values. A box has 5 (class, x, y, width, height), "
            "and a polygon has a class and 3 or more points"
        )
    if has_keypoints:
        values = values[:4]
    elif len(values) % 2 and not 0 <= (last := values.pop()) <= 1:
        raise ValueError(f"the row's last value, {last:g}, is no confidence from 0 to 1")
    if abs(largest := max(values, key=abs)) > 1 + _OVERSHOOT:
        raise ValueError(f"{largest:g} looks like pixels. YOLO rows hold fractions, from 0 to 1")
    return int(own), bounds(values) if len(values) > 4 else _box(values), len(values) > 4


def are_poses(rows: list[Values]) -> bool:
    """Whether a sample of a dataset's rows has keypoints with visibility flags after each box.

    Raises ValueError if the rows seem to follow a convention that they do not prove.
    """
    if len(lengths := set(map(len, rows))) != 1:
        return False
    extra = lengths.pop() - 4
    too_large = sum(not _fits(_box(row)) for row in rows) if extra == 1 else 0
    if too_large > max(2, len(rows) / 2) and all(_fits(_box(row[1:])) for row in rows):
        raise ValueError(
            "the rows seem to have a confidence before the box. Move it to the end of the row"
        )
    flags = {value for row in rows for value in row[6::3]} if extra % 3 == 0 else set()
    if flags and flags <= {0, 1, 2} and (2 in flags or extra % 2 or len(rows) > 2):
        return True
    for size in (2, 3):
        if extra >= size and extra % size == 0 and _look_like_poses(rows, size):
            raise ValueError(
                "the rows look like a box and keypoints, not polygons. "
                f"If so, add `kpt_shape: [{extra // size}, {size}]` to data.yaml"
            )
    return False


def _look_like_poses(rows: list[Values], size: int) -> bool:
    """Keypoints lie in their box. Read as a polygon, its (width, height) is a far-off corner."""
    inside = far = 0
    for row in rows:
        points = [point for point in zip(row[4::size], row[5::size], strict=True) if any(point)]
        left, top, right, bottom = bounds([*row[:2], *(v for point in points for v in point)])
        x1, y1, x2, y2 = box = _box(row)
        inside += _fits(box) and min(left - x1, top - y1, x2 - right, y2 - bottom) > -_MARGIN
        gap = max(left - row[2], row[2] - right, top - row[3], row[3] - bottom)
        far += gap > max(right - left, bottom - top)
    return inside >= 0.8 * len(rows) and far >= 0.2 * len(rows)


def _box(values: Values) -> Corners:
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _fits(box: Corners) -> bool:
    return min(box) > -_MARGIN and max(box) < 1 + _MARGIN
