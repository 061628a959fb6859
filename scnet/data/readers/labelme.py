"""LabelMe and AnyLabeling: a JSON file for each image, with a list of shapes."""

import json
import math
from typing import Any

from scnet.data import limits
from scnet.data.listing import Corners, Listing, Sample, bounds, declared_size, flag, number
from scnet.data.readers.pairing import members_by_folder, note_leftovers, pair
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError


def label_files(tree: Tree) -> list[str]:
    names = tree.with_suffix(".json")
    # A file may embed its image, so the key can lie anywhere in it.
    return [name for name in names if b'"shapes"' in tree.start(name, limits.LABEL_FILE_BYTES)]


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing()
    pairs = pair(tree.images, files)
    members = members_by_folder(tree.images, pairs)
    note_leftovers(tree.images, files, pairs, members, listing.repairs)
    for image, split in members:
        place = listing.add_image(Sample(image, split))
        if name := pairs.get(image):
            try:
                _read_shapes(json.loads(tree.read(name)), name, place, listing)
            except UserError:
                raise
            except json.JSONDecodeError as error:
                raise UserError(
                    f"{name}, line {error.lineno}: not valid JSON ({error.msg})."
                ) from None
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                raise UserError(
                    f"{name} has a shape with no valid label or points: {error}."
                ) from None
    listing.sort_classes()
    return listing


def _read_shapes(content: dict[str, Any], name: str, place: int, listing: Listing) -> None:
    size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
    listing.samples[place].declared = size
    for shape in content["shapes"]:
        kind = shape.get("shape_type") or "polygon"
        if kind in ("point", "points", "line", "linestrip"):
            listing.repairs.add(Repair.NO_BOX, name, f"a {kind} is not a box")
            continue
        if kind == "polygon":
            listing.repairs.add(Repair.POLYGON, name)
        label = listing.add_class(shape["label"], None, name)
        listing.add_box(place, _corners(kind, shape["points"]), label, flag(shape.get("difficult")))


def _corners(kind: str, points: list[list[object]]) -> Corners:
    values = [number(value) for x, y in points for value in (x, y)]
    if kind != "circle":
        return bounds(values)
    x, y, radius = values[0], values[1], math.dist(values[:2], values[2:])
    return x - radius, y - radius, x + radius, y + radius
