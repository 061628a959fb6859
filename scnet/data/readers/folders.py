"""Classification sets: a folder for each class, as ImageNet has them.

ImageNet's validation images come in one flat folder, and a label file gives their classes.
"""

import io
import re
from collections import defaultdict

from scnet.data import limits
from scnet.data.listing import CLASSIFICATION, Listing, Sample
from scnet.data.names import (
    TRAIN,
    VAL,
    base,
    fold,
    folder_of,
    is_neutral,
    shared_start,
    split_named,
    stem,
)
from scnet.data.tree import Tree
from scnet.errors import UserError

Place = tuple[str | None, str | None]  # a folder's split and class

_VAL_LABELS = re.compile(r"val(?!ue)|ground_truth")


def label_files(tree: Tree) -> list[str]:
    """The class folders, if there are two or more."""
    places = _places(tree)
    return sorted(places) if len({title for _, title in places.values() if title}) > 1 else []


def read(tree: Tree, _: list[str]) -> Listing:
    listing = Listing(kind=CLASSIFICATION)
    places = _places(tree)
    titles = sorted({title for _, title in places.values() if title})
    labels = {title: listing.add_class(title, None, title) for title in titles}
    flat = [image for image in tree.images if places[folder_of(image)] == (VAL, None)]
    stated = _flat_labels(tree, flat, titles, listing) if flat else {}
    for image in tree.images:
        split, title = places[folder_of(image)]
        if title := title or stated.get(image):
            listing.add_image(Sample(image, split, label=labels[title]))
    return listing


def _places(tree: Tree) -> dict[str, Place]:
    folders = {folder: folder.split("/") for folder in tree.image_folders}
    places = {folder: _below_split(parts) for folder, parts in folders.items()}
    # `train` is a split only if it has class folders. Otherwise it is the vehicle.
    if any(split == TRAIN and title for split, title in places.values()):
        return places
    depth = shared_start([parts for folder, parts in folders.items() if folder])
    titles = {folder: _class_among(parts[depth:]) for folder, parts in folders.items()}
    if all(split_named(title, whole=True) for title in titles.values() if title):
        return places  # nothing but splits
    return {folder: (None, title) for folder, title in titles.items()}


def _below_split(parts: list[str]) -> Place:
    for depth, part in enumerate(parts):
        if split := split_named(part):
            # An archive called train.zip often holds a folder called train.
            below = parts[depth + 1 :]
            return split, _class_among(below[1:] if below[:1] == [part] and below[1:] else below)
    return None, None


def _class_among(parts: list[str]) -> str | None:
    return next((part for part in parts if not (is_neutral(part) or part == "masks")), None)


def _flat_labels(
    tree: Tree, images: list[str], classes: list[str], listing: Listing
) -> dict[str, str]:
    """The classes of validation images that lie in one folder."""
    names = [n for n in tree.with_suffix(".txt", ".csv") if _VAL_LABELS.search(fold(base(n)))]
    for name in names:
        rows = [
            (line, re.split(r"[\s,;]+", text.replace('"', "")))
            for line, text in tree.lines(name, limits.INDEX_FILE_BYTES)
        ]
        if all(len(fields) == 1 for _, fields in rows):
            found = _in_order(tree, name, rows, images, classes)
        else:
            found = _by_name(name, rows, images, classes)
        if found:
            listing.accounted.add(name)
            return found
    raise UserError(
        f"The images in {folder_of(images[0])} are in no class folder, and no label file gives "
        "their classes. Add ImageNet's devkit, LOC_val_solution.csv, or a val.txt whose lines "
        "hold an image's name and its class."
    )


def _by_name(
    name: str, rows: list[tuple[int, list[str]]], images: list[str], classes: list[str]
) -> dict[str, str]:
    """Rows of an image's name and its class, or the class's place in sorted order (Caffe)."""
    by_stem = {fold(stem(image)): image for image in images}
    known = {str(index): title for index, title in enumerate(classes)}
    known |= {title: title for title in classes}
    found = {}
    for line, fields in rows:
        if len(fields) > 1 and (image := by_stem.get(fold(stem(fields[0].replace("\\", "/"))))):
            if fields[1] in known:
                found[image] = known[fields[1]]
            elif not re.fullmatch(r"n\d{8}", fields[1]):  # a subset lacks most WordNet ids
                raise UserError(f"{name}, line {line}: {fields[1]!r} is not a class of training.")
    return found


def _in_order(
    tree: Tree, name: str, rows: list[tuple[int, list[str]]], images: list[str], classes: list[str]
) -> dict[str, str]:
    """One class a line: line N belongs to the image numbered N, as in ILSVRC2012_val_0000000N."""
    values, known = [fields[0] for _, fields in rows], set(classes)
    if not known.intersection(values):
        if "ground_truth" not in fold(name):
            return {}
        wordnet_ids = _devkit_classes(tree, name)
        values = [wordnet_ids[value] for value in values]
    numbers = [re.search(r"_val_(\d+)$", stem(image)) for image in images]
    if all(numbers):
        lines = [int(match[1]) - 1 for match in numbers if match]
    elif len(values) == len(images):
        lines = list(range(len(images)))
    else:
        raise UserError(f"{name} has {len(values)} lines for {len(images)} validation images.")
    if not 0 <= min(lines) <= max(lines) < len(values):
        raise UserError(
            f"{name} has {len(values)} lines, but the images count to {max(lines) + 1}."
        )
    pairs = zip(images, (values[line] for line in lines), strict=True)
    return {image: title for image, title in pairs if title in known}


def _devkit_classes(tree: Tree, name: str) -> dict[str, str]:
    """The devkit numbers classes in an order of its own. Map its numbers to WordNet ids."""
    table: dict[str, str] = defaultdict(str)
    for file in tree.with_suffix(".txt", ".mat"):
        if base(file) == "map_clsloc.txt":
            table |= {
                row[1]: row[0] for _, text in tree.lines(file) if len(row := text.split()) > 1
            }
        elif base(file) == "meta.mat":
            from scipy.io import loadmat

            try:
                synsets = loadmat(io.BytesIO(tree.read(file)), squeeze_me=True)["synsets"]
                table |= {str(int(row["ILSVRC2012_ID"])): str(row["WNID"]) for row in synsets}
            except Exception as error:  # scipy raises many kinds on a damaged file
                raise UserError(f"{file} is not the devkit's table of classes: {error}.") from None
    if not table:
        raise UserError(f"{name} holds the devkit's class numbers. Add the devkit's meta.mat.")
    return table
