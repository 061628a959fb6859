"""LabelMe and AnyLabeling: a JSON file for each image, with a list of shapes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from scnet.data import limits
from scnet.data.listing import (
    ANY_CLASS,
    Corners,
    Listing,
    Sample,
    bounds,
    declared_size,
    flag,
    number,
)
from scnet.data.readers.pairing import members_by_folder, pair, report_leftovers
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError

Shape = dict[str, Any]

_IGNORE = "__ignore__"
_NO_AREA = ("point", "points", "line", "linestrip")


def label_files(tree: Tree) -> list[str]:
    names = tree.with_suffix(".json")
    # A file may embed its image, so the key can lie anywhere in it.
    return [name for name in names if b'"shapes"' in tree.start(name, limits.LABEL_FILE_BYTES)]


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing(accounted=set(files))
    pairs = pair(tree.images, files)
    members = members_by_folder(tree.images, pairs)
    report_leftovers(files, pairs, members, listing, partial(_count_objects, tree))
    for image, split in members:
        place = listing.add_image(Sample(image, split, labelled=image in pairs))
        if name := pairs.get(image):
            content = tree.json(name)
            with _faults_of(name):
                size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
                listing.samples[place].declared = size
                _read_shapes(content["shapes"], name, place, listing)
    listing.sort_classes()
    return listing


@contextmanager
def _faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{name} has a shape with no valid label or points: {error}.") from None


def _count_objects(tree: Tree, name: str) -> int:
    with _faults_of(name):
        return sum(parts[0]["label"] != _IGNORE for parts in _objects(tree.json(name)["shapes"]))


def _objects(shapes: list[Shape]) -> list[list[Shape]]:
    """Shapes with one label and group are parts of one object. Keypoints of a box are left out."""
    boxed = {shape.get("group_id") for shape in shapes if _kind(shape) not in _NO_AREA} - {None}
    objects = defaultdict(list)
    for position, shape in enumerate(shapes):
        group = shape.get("group_id")
        if group is None or shape["label"] == _IGNORE:
            objects[position, None].append(shape)
        elif _kind(shape) not in _NO_AREA or group not in boxed:
            objects[group, shape["label"]].append(shape)
    return list(objects.values())


def _kind(shape: Shape) -> str:
    return shape.get("shape_type") or "polygon"


def _read_shapes(shapes: list[Shape], name: str, place: int, listing: Listing) -> None:
    for parts in _objects(shapes):
        title, kind = parts[0]["label"], _kind(parts[0])
        if kind in _NO_AREA:
            listing.repairs.add(Repair.NO_BOX, name, f"a {kind} is not a box", 1)
            continue
        corners = bounds([v for part in parts for v in _corners(_kind(part), part["points"])])
        if title == _IGNORE:
            listing.add_box(place, corners, ANY_CLASS, crowd=True)
            continue
        if kind == "polygon":
            listing.repairs.add(Repair.POLYGON, name)
        label = listing.add_class(title, None, name)
        listing.add_box(place, corners, label, flag(parts[0].get("difficult")))


def _corners(kind: str, points: list[list[object]]) -> Corners:
    values = [number(value) for x, y in points for value in (x, y)]
    if kind != "circle":
        return bounds(values)
    x, y, radius = values[0], values[1], math.dist(values[:2], values[2:])
    return x - radius, y - radius, x + radius, y + radius
