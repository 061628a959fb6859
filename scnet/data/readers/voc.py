"""Pascal VOC: an XML file for each image, with splits in ImageSets or in folder names.

Coordinates are taken as written: pixels count from 0, and `xmax` is the box's far edge. That is
exact for most labelling tools, and within a pixel for official VOC, which counts from 1.
"""

import math
import re
from collections import defaultdict
from functools import partial
from xml.etree.ElementTree import Element

from scnet.data import limits
from scnet.data.listing import Corners, Listing, Sample, bounds, declared_size, rotated_bounds
from scnet.data.names import TEST, TRAIN, VAL, base, fold, folder_of, split_named, stem
from scnet.data.readers.pairing import Member, members_by_folder, pair, report_leftovers
from scnet.data.readers.xml_file import XmlFile
from scnet.data.repairs import Repair
from scnet.data.tree import Tree

_ROOT = re.compile(rb"<(!DOCTYPE\s+)?annotation[\s>/\[]", re.IGNORECASE)
_IMAGE_SET = re.compile(r"(.*/)?imagesets/(main/)?[^/]+\.txt")


def label_files(tree: Tree) -> list[str]:
    """XML files in folders where one is VOC, so that a broken one is not passed over."""
    by_folder = defaultdict(list)
    for name in tree.with_suffix(".xml"):
        by_folder[folder_of(name)].append(name)
    files: list[str] = []
    for names in by_folder.values():
        if any(_ROOT.search(tree.start(name).replace(b"\0", b"")) for name in names):
            files += names
    return files


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing(accounted=set(files))
    pairs = pair(tree.images, files)
    _pair_by_filename(tree, files, pairs)
    members = _image_sets(tree, pairs, listing) or members_by_folder(tree.images, pairs)
    # VOC 2012 labels further images for its other tasks, and leaves them out of the main lists.
    has_other_tasks = any("ImageSets/Action/" in name for name in tree.with_suffix(".txt"))
    report_leftovers(files, pairs, members, listing, partial(_count_objects, tree), has_other_tasks)
    for image, split in members:
        place = listing.add_image(Sample(image, split, labelled=image in pairs))
        if image in pairs and (file := _parse(tree, pairs[image])):
            _read_header(file, listing.samples[place], listing)
            _read_objects(file, place, listing)
    listing.sort_classes()
    return listing


def _count_objects(tree: Tree, name: str) -> int:
    return len(re.findall(rb"(?i)<object[\s>]", tree.read(name)))


def _parse(tree: Tree, name: str) -> XmlFile | None:
    data = tree.read(name)
    if not data.strip():
        return None
    file = XmlFile(name, data)
    if file.root.tag != "annotation":
        raise file.fault(file.root, f"a VOC file starts with <annotation>, not <{file.root.tag}>")
    return file


def _pair_by_filename(tree: Tree, files: list[str], pairs: dict[str, str]) -> None:
    """A label file with no namesake may still name an image that has no labels."""
    for name in sorted(set(files) - set(pairs.values())):
        if (file := _parse(tree, name)) and (written := file.root.findtext("filename")):
            split = split_named(folder_of(name))
            image = tree.find_image(written, name, split)
            if image and split_named(folder_of(image)) in (None, split):
                pairs.setdefault(image, name)


def _image_sets(tree: Tree, pairs: dict[str, str], listing: Listing) -> list[Member]:
    """The splits that ImageSets/Main lists. Each such folder speaks for the images beside it."""
    lists: dict[str, list[str]] = defaultdict(list)
    for name in tree.with_suffix(".txt"):
        if (match := _IMAGE_SET.fullmatch(fold(name))) and split_named(stem(name), whole=True):
            lists[match[1] or ""].append(name)
    members: list[Member] = []
    for home, names in lists.items():
        images = _images_by_key(tree, home, pairs)
        sets = {fold(stem(name)): _listed(tree, name, images, listing) for name in names}
        splits: dict[str | None, set[str]] = defaultdict(set)
        for title, listed in sets.items():
            if title != "trainval":
                splits[split_named(title)] |= listed
        splits[TRAIN] |= sets.get("trainval", set()) - splits[VAL]
        if not splits[TRAIN]:  # only the held-out images are listed
            splits[TRAIN] = (set(images.values()) & set(pairs)) - splits[VAL] - splits[TEST]
        members += [(image, split) for split, found in splits.items() for image in sorted(found)]
    return members


def _images_by_key(tree: Tree, home: str, pairs: dict[str, str]) -> dict[str, str]:
    """The images under `home`, by every ending of their paths that a list might use."""
    inside = [image for image in tree.images if fold(image).startswith(home)] or tree.images
    images = {}
    for image in sorted(inside, key=pairs.__contains__):  # a labelled namesake wins over a mask
        parts = fold(image).split("/")
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            images[ending] = images[ending.rpartition(".")[0]] = image
    return images


def _listed(tree: Tree, name: str, images: dict[str, str], listing: Listing) -> set[str]:
    found = set()
    for line, text in tree.lines(name, limits.INDEX_FILE_BYTES):
        key = fold(text).replace("\\", "/")
        # ImageNet's lists put a number after each name.
        keys = (key, key.rsplit(maxsplit=1)[0], base(key), stem(key))
        if image := next((images[key] for key in keys if key in images), None):
            found.add(image)
        else:
            listing.repairs.add(Repair.NO_IMAGE, name, f"line {line}: {text} is not in the dataset")
    return found


def _read_header(file: XmlFile, sample: Sample, listing: Listing) -> None:
    if (size := file.root.find("size")) is not None:
        sample.declared = declared_size(size.findtext("width"), size.findtext("height"))
        if sample.declared is None:
            listing.repairs.add(Repair.WRONG_SIZE, file.name, "its size is 0 or not a number")
    written = base((file.root.findtext("filename") or "").strip().replace("\\", "/"))
    if written and fold(stem(sample.name)) not in (fold(written), fold(stem(written))):
        detail = f"it names {written}; read as {sample.name}"
        listing.repairs.add(Repair.WRONG_NAME, file.name, detail)


def _read_objects(file: XmlFile, place: int, listing: Listing) -> None:
    for parent in (file.root, *file.root.findall("objects")):
        for element in parent.findall("object"):
            if file.flag(element, "deleted"):
                continue
            if not (title := (element.findtext("name") or "").strip()):
                raise file.fault(element, "<object> has no <name>")
            if corners := _corners(file, element, listing):
                label = listing.add_class(title, None, file.name)
                listing.add_box(place, corners, label, file.flag(element, "difficult"))
            else:
                listing.repairs.add(Repair.NO_BOX, file.name, f"a {title!r} has no <bndbox>", 1)


def _corners(file: XmlFile, element: Element, listing: Listing) -> Corners | None:
    """The object's own box, never that of one of its <part>s."""
    if (box := element.find("bndbox")) is not None:
        x1, y1, x2, y2 = [file.number(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
        for attribute in element.iterfind("attributes/attribute[name='rotation']"):  # from CVAT
            if degrees := file.number(attribute, "value"):
                listing.repairs.add(Repair.ROTATED, file.name)
                return rotated_bounds((x1, y1, x2, y2), degrees)
        return x1, y1, x2, y2
    if (box := element.find("robndbox")) is not None:  # from roLabelImg
        x, y, w, h, radians = [file.number(box, tag) for tag in ("cx", "cy", "w", "h", "angle")]
        listing.repairs.add(Repair.ROTATED, file.name)
        return rotated_bounds((x - w / 2, y - h / 2, x + w / 2, y + h / 2), math.degrees(radians))
    if points := element.findall("polygon/pt"):
        listing.repairs.add(Repair.POLYGON, file.name)
        return bounds([file.number(point, axis) for point in points for axis in "xy"])
    return None
