"""CVAT's own export, "CVAT for images": one XML file that lists every image and its shapes."""

import math
import re
from xml.etree.ElementTree import Element

from scnet.data import limits
from scnet.data.listing import Corners, Listing, Sample, bounds, declared_size, number
from scnet.data.names import folder_of, split_named, stem
from scnet.data.readers.markup import Markup
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError


def label_files(tree: Tree) -> list[str]:
    names = tree.with_suffix(".xml")
    if len(names) > len(tree.images) / 2 + 1:  # one file an image is VOC; spare it the reading
        names = [name for name in names if "annotations" in stem(name).lower()]
    return [name for name in names if re.search(rb"<annotations[\s>]", tree.start(name))]


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing()
    for name in files:
        file = Markup(name, tree.read(name, limits.INDEX_FILE_BYTES))
        root = file.root
        if root.find("track") is not None:
            raise UserError(f'{name} holds video tracks. Export it as "CVAT for images".')
        for title in root.iterfind("meta//labels/label/name"):
            listing.add_class(title.text or "", None, name)
        for image in root.iterfind("image"):
            split = split_named(f"{folder_of(name)}/{stem(name)}/{image.get('subset', '')}")
            _read_image(tree, file, image, split, listing)
    listing.split_by_folders()
    return listing


def _read_image(
    tree: Tree, file: Markup, image: Element, split: str | None, listing: Listing
) -> None:
    name, written = file.name, image.get("name", "")
    if not (found := tree.find_image(written, name, split)):
        listing.repairs.add(Repair.NO_IMAGE, name, f"{written} is not in the dataset")
        return
    size = declared_size(image.get("width"), image.get("height"))
    place = listing.add_image(Sample(found, split, declared=size))
    for shape in image:
        try:
            corners = _corners(shape)
        except ValueError as error:
            raise file.fault(shape, f"in <{shape.tag}>, {error}") from None
        if corners is None:
            listing.repairs.add(Repair.NO_BOX, name, f"a <{shape.tag}> of {written}")
            continue
        if not shape.get("label", "").strip():
            raise file.fault(shape, f"<{shape.tag}> has no label")
        if shape.tag == "polygon":
            listing.repairs.add(Repair.POLYGON, found)
        listing.add_box(place, corners, listing.add_class(shape.attrib["label"], None, name))


def _corners(shape: Element) -> Corners | None:
    def numbers(*keys: str) -> list[float]:
        return [number(shape.get(key)) for key in keys]

    if shape.tag == "polygon":
        points = [number(value) for value in re.split("[,;]", shape.get("points", ""))]
        return bounds(points)
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    angle = math.radians(number(shape.get("rotation", 0)))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        x, y, rx, ry = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
        reach_x, reach_y = rx * cos + ry * sin, rx * sin + ry * cos
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        reach_x, reach_y = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        return None
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y
