"""Tell a dataset's layout from its files alone, and read it."""

import re
from collections import defaultdict

from scnet.data import limits
from scnet.data.accounting import first_label_file, report_unused, unread_files
from scnet.data.listing import CLASSIFICATION, Listing, Sample
from scnet.data.names import SPLITS, TRAIN, is_neutral, split_named, suffix
from scnet.data.readers import (
    coco,
    csv_table,
    cvat,
    data_yaml,
    folders,
    label_studio,
    labelme,
    voc,
    yolo,
)
from scnet.data.tree import Tree
from scnet.errors import UserError, suggest

# Each reader has `label_files(tree)`, which is empty unless the layout fits, and
# `read(tree, label_files)`.
IMAGES = "images"  # no labels at all, which only distillation can use
READERS = {
    "coco": coco,
    "yolo": yolo,
    "voc": voc,
    "cvat": cvat,
    "labelme": labelme,
    "labelstudio": label_studio,
    "csv": csv_table,
    "folders": folders,
}
_DETECTION = [name for name in READERS if name != "folders"]
# These often lie beside the same labels in another layout, which is then the one that is read.
_SECOND_CHOICES = ("labelstudio", "csv")
_BY_SUFFIX = {".json": ["labelstudio", "coco"], ".xml": ["cvat"], ".csv": ["csv"]}

Fits = dict[str, list[str]]  # layout -> its label files


def check_layout(layout: str | None) -> None:
    if layout is not None and layout not in (*READERS, IMAGES):
        raise UserError(f"There is no layout {layout!r}. {suggest(layout, READERS)}")


def read_source(
    tree: Tree, layout: str | None = None, max_loss: float = limits.LOSS_SHARE
) -> tuple[str, Listing]:
    """Read `tree` in the given layout, or in the one that fits. Returns that layout's name too."""
    if not tree.images:
        raise UserError(
            f"{tree.root} holds no images. Name the folder with labels and images. "
            "If the labels are for a video, export them together with its frames."
        )
    if layout == IMAGES:  # as one class, since a dataset needs labels of some kind
        samples = [Sample(name, TRAIN, label=0) for name in tree.images]
        listing = Listing(CLASSIFICATION, samples=samples, unlabelled={TRAIN})
        listing.add_class("unlabelled", 0, "")
        return layout, listing
    candidates = _BY_SUFFIX.get(suffix(tree.chosen), ["yolo"]) if tree.chosen else _DETECTION
    fits = _fitting(tree, [layout] if layout else candidates)
    if tree.chosen:
        fits = dict(list(fits.items())[:1])
    if not fits:
        return "folders", _read_class_folders(tree, layout)
    exports = [] if tree.chosen or layout == "folders" else _exports(tree, fits)
    chosen = [(part, *_choose(part, own)) for part, own in exports or [(tree, fits)]]
    listing, *others = (READERS[name].read(part, files) for part, name, files in chosen)
    for other, (_, _, files) in zip(others, chosen[1:], strict=True):
        listing.extend(other, files[0])
    # A user who names a label file or a layout means the others to be left out.
    report_unused(tree, listing, None if tree.chosen or layout else max_loss)
    return " and ".join(dict.fromkeys(name for _, name, _ in chosen)), listing


def _fitting(tree: Tree, layouts: list[str]) -> Fits:
    return {name: files for name in layouts if (files := READERS[name].label_files(tree))}


def _choose(tree: Tree, fits: Fits) -> tuple[str, list[str]]:
    fits = {name: files for name, files in fits.items() if name not in _SECOND_CHOICES} or fits
    if len(fits) > 1:
        found = " and ".join(f"{name} ({files[0]})" for name, files in fits.items())
        raise UserError(
            f"{tree.root} fits more than one layout: {found}. "
            f"Choose with `scnet prepare --layout {'|'.join(fits)}`."
        )
    return next(iter(fits.items()))


def _read_class_folders(tree: Tree, layout: str | None) -> Listing:
    """The last resort. Folders are not classes if there are labels that no reader understood."""
    classes = [] if layout or tree.chosen else folders.label_files(tree)
    listing = folders.read(tree, classes) if classes else Listing()
    is_imagenet = classes and all(re.fullmatch(r"n\d{8}", name) for name in listing.classes)
    unread = None if is_imagenet or layout else first_label_file(tree, unread_files(tree, listing))
    if unread and classes:
        raise UserError(
            f"{unread} looks like labels, but in no known layout ({', '.join(_DETECTION)}). "
            "Convert it. If the folders are the classes, use `scnet prepare --layout folders`."
        )
    if not classes:
        wanted = f"the {layout} layout" if layout else f"a known layout ({', '.join(READERS)})"
        hint = f" {unread} is in none of them." if unread else ""
        raise UserError(f"{tree.root} holds images, but no labels in {wanted}.{hint}")
    report_unused(tree, listing, None)
    return listing


def _exports(tree: Tree, fits: Fits) -> list[tuple[Tree, Fits]]:
    """The separate datasets in `tree`, if there are several, each with its images and labels."""
    naming = data_yaml.settings_files(tree) + data_yaml.class_lists(tree) if "yolo" in fits else []
    labels = [name for files in fits.values() for name in files] + naming
    # A loose note is no label file. A loose train.txt lists images, and rules out several exports.
    notes = {n for n in fits.get("yolo", ()) if "/" not in n and not split_named(n)}
    if "" not in tree.image_folders:
        labels = [name for name in labels if name not in notes]
    homes = _homes("", labels, tree.image_folders)
    if len(homes) < 2:
        return []
    homes.sort(key=lambda home: SPLITS.index(split_named(home) or TRAIN))  # training's ids stay
    parts = [(part, own) for part in tree.divide(homes) if (own := _fitting(part, list(fits)))]
    named = [any(name in part.files for name in naming) for part, own in parts if "yolo" in own]
    return [] if any(named) and not all(named) else parts  # some rely on another's class names


def _homes(prefix: str, labels: list[str], image_folders: list[str]) -> list[str]:
    """The deepest folders below `prefix` that share out the label files and hold images too."""
    labels_in, images_in = defaultdict(list), defaultdict(list)
    for name in labels:
        child, slash, _ = name[len(prefix) :].partition("/")
        labels_in[child if slash else ""].append(name)
    for folder in image_folders:
        images_in[folder[len(prefix) :].partition("/")[0]].append(folder)
    splits = {split_named(child, whole=True) for child in labels_in} - {None}
    if len(splits) > 1 or any(is_neutral(c) or c not in images_in for c in labels_in):
        return [prefix]
    return [
        home
        for child, own in sorted(labels_in.items())
        for home in _homes(f"{prefix}{child}/", own, images_in[child])
    ]
