"""YOLO and Darknet: a text file for each image, with a row of fractions for each object."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from scnet.data import limits
from scnet.data.images import SUFFIXES
from scnet.data.listing import LABEL, Listing, Sample
from scnet.data.names import (
    TRAIN,
    base,
    fold,
    folder_of,
    is_class_list,
    is_neutral,
    split_named,
    stem,
    suffix,
)
from scnet.data.readers import data_yaml, yolo_rows
from scnet.data.readers.data_yaml import Settings
from scnet.data.readers.pairing import (
    Member,
    members_by_folder,
    pair,
    pairing_key,
    report_leftovers,
)
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError

_NOTES = re.compile(r"readme.*|licen[cs]e|requirements|notes")
_MOST_UNNAMED_CLASSES = 10_000
_SAMPLE_ROWS = 500  # that decide which convention a dataset's rows follow


def label_files(tree: Tree) -> list[str]:
    """Text files that may be labels or lists of images, if any has an image's name."""
    texts = [
        name
        for name in tree.with_suffix(".txt")
        if not is_class_list(name) and "ImageSets/" not in name
    ]
    stems = {pairing_key(f(image)) for image in tree.images for f in (stem, base)} if texts else ()
    namesakes = [name for name in texts if pairing_key(stem(name)) in stems]
    others = [name for name in texts if pairing_key(stem(name)) not in stems]
    return namesakes and namesakes + [n for n in others if not _NOTES.fullmatch(fold(stem(n)))]


def read(tree: Tree, texts: list[str]) -> Listing:
    listing = Listing(accounted=set(texts))
    settings_file, settings = data_yaml.find(tree)
    if folder := _stated_folder(tree, settings_file, settings):
        for name in (name for name in texts if not name.startswith(folder)):
            listing.repairs.add(Repair.UNUSED_FILE, name, f"{settings_file} names only {folder}")
        inside = tree.divide([folder])[0].files | {settings_file: tree.files[settings_file]}
        tree = Tree(tree.root, inside, tree.chosen)
        texts = [name for name in texts if name.startswith(folder)]
    pairs = pair(tree.images, texts)
    paired = set(pairs.values())
    lists = [name for name in texts if name not in paired and _is_image_list(tree, name)]
    members = _members(tree, settings_file, settings, lists, pairs, listing)
    labels = [name for name in texts if name not in lists]
    report_leftovers(labels, pairs, members, listing, partial(_count_rows, tree), bool(tree.chosen))
    _read_labels(tree, members, pairs, settings_file, settings, listing)
    return listing


def _stated_folder(tree: Tree, file: str, settings: Settings) -> str | None:
    """The folder inside the tree that `path` means. It may be written as another machine has it."""
    parts = (data_yaml.root_path(settings) or "").split("/")
    parts = [part for part in parts if part not in ("", ".", "..")]
    stated = [posixpath.normpath(path) for _, path in data_yaml.split_paths(file, settings)]
    for start in range(len(parts)):
        folder = posixpath.join(folder_of(file), *parts[start:], "")
        targets = tuple(f"{folder}{path}/" for path in stated)
        if any(f"{name}/".startswith(targets) for name in tree.files):
            return folder
    return None


def _count_rows(tree: Tree, name: str) -> int:
    return len(re.findall(rb"(?:^|[\r\n])(?:\xef\xbb\xbf)?[ \t]*\d", tree.read(name)))


def _rows(tree: Tree, name: str) -> Iterator[tuple[int, str]]:
    return ((line, text) for line, text in tree.lines(name) if not text.startswith("#"))


def _are_poses(tree: Tree, files: list[str]) -> bool:
    rows: list[yolo_rows.Values] = []
    for text in islice((text for name in files for _, text in _rows(tree, name)), _SAMPLE_ROWS):
        with suppress(ValueError):  # reported with its line when the row is read
            rows.append(yolo_rows.numbers(text)[1:])
    try:
        return yolo_rows.are_poses(rows)
    except ValueError as error:
        raise UserError(f"In {files[0]} and the other label files, {error}.") from None


def _read_labels(
    tree: Tree,
    members: list[Member],
    pairs: dict[str, str],
    settings_file: str,
    settings: Settings,
    listing: Listing,
) -> None:
    names_file, names = data_yaml.class_names(tree, settings_file, settings)
    files = [pairs[image] for image, _ in members if image in pairs]
    has_keypoints = "kpt_shape" in settings or _are_poses(tree, files)
    labels = {own: listing.add_class(name, own, names_file) for own, name in sorted(names.items())}
    known = f"the {len(names)} names in {names_file}" if names else "any likely count of classes"
    for image, split in members:
        place = listing.add_image(Sample(image, split, relative=True, labelled=image in pairs))
        for line, text in _rows(tree, pairs[image]) if image in pairs else ():
            try:
                own, corners, is_polygon = yolo_rows.parse(text, has_keypoints)
                if own not in (labels or range(_MOST_UNNAMED_CLASSES)):
                    raise ValueError(f"class {own} is beyond {known}; classes count from 0")
            except ValueError as error:
                raise UserError(f"{pairs[image]}, line {line}: {error}.") from None
            listing.add_box(place, corners, labels.get(own, own))
            if is_polygon:
                listing.repairs.add(Repair.POLYGON, pairs[image], f"line {line} is a polygon")
    if not names:
        for own in range(int(listing.box_rows()[:, LABEL].max(initial=-1)) + 1):
            listing.add_class(str(own), own, "")
            listing.repairs.add(Repair.NO_NAMES, "", f"no data.yaml or classes.txt names {own}")


def _is_image_list(tree: Tree, name: str) -> bool:
    start = tree.start(name).decode("utf-8-sig", errors="replace")
    first = next(iter(start.strip().splitlines()), "")
    return suffix(first.strip()) in SUFFIXES


def _members(
    tree: Tree,
    settings_file: str,
    settings: Settings,
    lists: list[str],
    pairs: dict[str, str],
    listing: Listing,
) -> list[Member]:
    """Each split's images: as data.yaml says, else as lists like train.txt say, else by folder."""
    stated: dict[str, list[str]] = defaultdict(list)
    unused = set(lists)
    for split, written in data_yaml.split_paths(settings_file, settings):
        if found := _find(lists, written, settings_file):
            stated[split] += _listed(tree, found[0], split, listing)
            unused.discard(found[0])
        elif folders := set(_find(tree.image_folders, written, settings_file)):
            stated[split] += [image for image in tree.images if folder_of(image) in folders]
        else:
            detail = f"its {split} is {written}, which the dataset lacks"
            listing.repairs.add(Repair.NO_IMAGE, settings_file, detail)
    in_settings = set(stated)
    for name in sorted(unused):
        named = split_named(stem(name))
        if named and named not in in_settings and "trainval" not in fold(stem(name)):
            stated[named] += _listed(tree, name, named, listing)
    members = [(image, split) for split, images in stated.items() for image in sorted(set(images))]
    placed = {image for image, _ in members}
    rest = [
        (image, split)
        for image, split in members_by_folder(tree.images, pairs)
        if image not in placed and (split or TRAIN) not in stated
    ]
    if tree.chosen and members:  # its folder may hold other datasets
        homes = {_dataset_folder(folder) for folder in set(map(folder_of, placed))}
        rest = [member for member in rest if _dataset_folder(folder_of(member[0])) in homes]
    return [*members, *rest]


def _dataset_folder(folder: str) -> tuple[str, ...]:
    parts = folder.split("/")
    return tuple(part for part in parts if not (is_neutral(part) or split_named(part, whole=True)))


def _find(names: list[str], path: str, file: str) -> list[str]:
    """Those of `names` at or under the path that the settings `file` gives.

    Such paths rarely resolve as written, so the longest ending that the dataset has is taken:
    from the file's folder if it can be, else from any other.
    """
    parts = [part for part in fold(path).split("/") if part not in ("", ".", "..")]
    home = "".join(f"/{part}" for part in fold(file).split("/")[:-1])
    folded = {name: f"/{fold(name)}/" for name in names}
    if not parts:
        return [name for name in names if suffix(name) != ".txt" and folded[name].startswith(home)]
    for start in range(len(parts)):
        ending = "/" + "/".join(parts[start:]) + "/"
        if split_named(base(folder_of(path))) and not split_named(ending) and start:
            break  # `images` alone would stand for every split
        if found := [name for name in names if folded[name].startswith(home + ending)] or [
            name for name in names if ending in folded[name]
        ]:
            return found
    return []


def _listed(tree: Tree, name: str, split: str, listing: Listing) -> list[str]:
    images = []
    for line, written in tree.lines(name, limits.INDEX_FILE_BYTES):
        if found := tree.find_image(written, name, split):
            images.append(found)
        else:
            listing.repairs.add(
                Repair.NO_IMAGE, name, f"line {line}: {written} is not in the dataset"
            )
    return images
