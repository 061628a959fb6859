"""CVAT's own XML exports: "for images" lists shapes by image, and "for video" by track."""

import math
import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from scnet.data import limits
from scnet.data.listing import (
    Corners,
    Listing,
    Sample,
    bounds,
    declared_size,
    number,
    rotated_bounds,
)
from scnet.data.names import base, folder_of, is_neutral, split_named, stem
from scnet.data.readers.xml_file import XmlFile
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError


def label_files(tree: Tree) -> list[str]:
    names = [tree.chosen] if tree.chosen else tree.with_suffix(".xml")
    if (
        not tree.chosen and len(names) > len(tree.images) / 2 + 1
    ):  # one file an image is VOC; spare it the reading
        names = [name for name in names if "annotations" in stem(name).lower()]
    return [name for name in names if re.search(rb"<annotations[\s>]", tree.start(name))]


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing(accounted=set(files))
    for name in files:
        file = XmlFile(name, tree.read(name, limits.INDEX_FILE_BYTES))
        for title in file.root.iterfind("meta//labels/label/name"):
            listing.add_class(title.text or "", None, name)
        tracked = _shapes_by_frame(file)
        for image in file.root.findall("image") or _frames(tree, file, tracked):
            split = split_named(f"{folder_of(name)}/{stem(name)}/{image.get('subset', '')}")
            shapes = [shape for shape in image if shape.tag != "tag"]  # a tag is not an object
            _read_image(
                tree, file, image, shapes + tracked.pop(image.get("id"), []), split, listing
            )
        for frame, shapes in tracked.items():
            detail = f"frame {frame} is not in the dataset"
            listing.repairs.add(Repair.NO_IMAGE, name, detail, len(shapes))
    listing.split_by_folders()
    return listing


def _shapes_by_frame(file: XmlFile) -> dict[str | None, list[Element]]:
    """The visible shapes of all tracks. CVAT writes those between keyframes too."""
    tracks = file.root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise UserError(f"{file.name} holds the videos of several tasks. Export each task alone.")
    frames: dict[str | None, list[Element]] = defaultdict(list)
    for track in tracks:
        for shape in track:
            if shape.tag != "attribute" and shape.get("outside") != "1":
                shape.set("label", track.get("label", ""))
                frames[shape.get("frame")].append(shape)
    return frames


def _frames(tree: Tree, file: XmlFile, tracked: dict[str | None, list[Element]]) -> list[Element]:
    """A video's frames, described as "for images" would. CVAT names them frame_000000 and so on."""
    if not tracked:
        return []
    home = folder_of(file.name)
    home = folder_of(home) if is_neutral(base(home)) else home
    images = [image for image in tree.images if not home or image.startswith(f"{home}/")]
    matches = {image: re.fullmatch(r"frame_?0*(\d+)", stem(image).lower()) for image in images}
    frames = {match[1]: image for image, match in matches.items() if match}
    if not frames and file.root.findtext("meta//size") == str(len(images)):
        frames = {str(frame): image for frame, image in enumerate(images)}  # a task of stills
    elif len(frames) < sum(map(bool, matches.values())):
        raise UserError(
            f"{file.name} lies beside several videos' frames. Give each its own folder."
        )
    if not frames or ("0" in tracked and "0" not in frames and "1" in frames):
        raise UserError(
            f"{file.name} labels a video, but its frames are not beside it as frame_000000 and so "
            'on, counted from 0. Export it again with "Save images".'
        )
    size = {
        key: file.root.findtext(f"meta//original_size/{key}", "") for key in ("width", "height")
    }
    return [Element("image", size, id=frame, name=image) for frame, image in frames.items()]


def _read_image(
    tree: Tree,
    file: XmlFile,
    image: Element,
    shapes: list[Element],
    split: str | None,
    listing: Listing,
) -> None:
    name, written = file.name, image.get("name", "")
    if not (found := tree.find_image(written, name, split)):
        listing.repairs.add(Repair.NO_IMAGE, name, f"{written} is not in the dataset", len(shapes))
        return
    size = declared_size(image.get("width"), image.get("height"))
    place = listing.add_image(Sample(found, split, declared=size))
    for shape in shapes:
        try:
            corners = _corners(shape)
        except ValueError as error:
            raise file.fault(shape, f"in <{shape.tag}>, {error}") from None
        if corners is None:
            is_part = shape.get("group_id", "0") != "0"  # such as the keypoints of a box
            listing.repairs.add(Repair.NO_BOX, name, f"a <{shape.tag}> of {written}", 1, is_part)
            continue
        if not shape.get("label", "").strip():
            raise file.fault(shape, f"<{shape.tag}> has no label")
        if shape.tag == "polygon" or (shape.tag == "box" and number(shape.get("rotation", 0))):
            listing.repairs.add(Repair.POLYGON if shape.tag == "polygon" else Repair.ROTATED, found)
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
    degrees = number(shape.get("rotation", 0))
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return rotated_bounds((x1, y1, x2, y2), degrees)
    if shape.tag != "ellipse":
        return None
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
    reach_x, reach_y = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y
