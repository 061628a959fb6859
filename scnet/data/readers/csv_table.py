"""CSV with a row for each box, as Roboflow, TensorFlow's tutorials and makesense.ai write it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from scnet.data import limits
from scnet.data.images import SUFFIXES
from scnet.data.listing import Corners, Listing, Sample, declared_size, flag, number
from scnet.data.names import SPLITS, TRAIN, fold, folder_of, split_named, stem, suffix
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError

# Column titles in lower case, letters and digits only. The first that a file has is used.
_TITLES = {
    "image": "filename imagename imagepath filepath imagefile image file path imageid img frame",
    "class": "class classname label labelname category categoryname name classid categoryid",
    "left": "xmin x1 left xtl bboxx bboxleft",
    "top": "ymin y1 top ytl bboxy bboxtop",
    "right": "xmax x2 right xbr",
    "bottom": "ymax y2 bottom ybr",
    "box_width": "bboxwidth boxwidth bboxw w width",
    "box_height": "bboxheight boxheight bboxh h height",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "split": "split subset set",
    "ignored": "iscrowd difficult ignore isgroupof",
}
_RETINANET = dict(zip(("image", "left", "top", "right", "bottom", "class"), range(6), strict=True))
_TITLE_ROWS = 10  # that may stand above the header

Row = dict[str, str]


class _Format(NamedTuple):
    delimiter: str
    columns: dict[str, int]
    header_rows: int
    other_titles: list[str]


def label_files(tree: Tree) -> list[str]:
    names = [tree.chosen] if tree.chosen else tree.with_suffix(".csv", ".tsv")
    return [name for name in names if _format(tree, name)]


def _format(tree: Tree, name: str) -> _Format | None:
    lines = tree.start(name).decode("utf-8-sig", errors="replace").splitlines()
    for delimiter in ",;\t":
        for at, cells in enumerate(csv.reader(lines[:_TITLE_ROWS], delimiter=delimiter)):
            if columns := _columns(cells):
                others = [t for i, t in enumerate(cells) if t.strip() and i not in columns.values()]
                return _Format(delimiter, columns, at + 1, others)
            if _is_retinanet_row(cells):
                return _Format(delimiter, _RETINANET, 0, [])
    return None


def _columns(header: list[str]) -> dict[str, int] | None:
    titles = [re.sub(r"[\W_]", "", fold(cell)) for cell in header]
    columns = {}
    for key, names in _TITLES.items():
        if found := [titles.index(name) for name in names.split() if name in titles]:
            columns[key] = found[0]
    if not {"right", "bottom"} <= columns.keys():
        if not {"box_width", "box_height"} <= columns.keys():
            return None
        columns.pop("right", None)
        if columns.get("width") == columns["box_width"]:
            del columns["width"]
    return columns if {"image", "left", "top"} <= columns.keys() else None


def _is_retinanet_row(cells: list[str]) -> bool:
    """That format has no header: each row is path, x1, y1, x2, y2, class."""
    return (
        len(cells) == 6
        and suffix(cells[0].strip()) in SUFFIXES
        and all(re.fullmatch(r"\s*-?[\d.]+\s*", cell) for cell in cells[1:5])
        and not re.fullmatch(r"\s*-?\d*\.\d+\s*", cells[5])
    )


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing(accounted=set(files))
    splits = {name: split_named(f"{folder_of(name)}/{stem(name)}") for name in files}
    by_stem = {fold(stem(image)): image for image in tree.images}
    owners: dict[str, str] = {}
    for name in sorted(files, key=lambda n: (not splits[n], SPLITS.index(splits[n] or TRAIN))):
        for written, rows in _rows_by_image(tree, name).items():
            split = split_named(rows[0][1].get("split", "")) or splits[name]
            objects = sum(map(_has_box, (row for _, row in rows)))
            ending = "" if suffix(written) in SUFFIXES else suffix(by_stem.get(fold(written), ""))
            if not (image := tree.find_image(written + ending, name, split)):
                detail = f"line {rows[0][0]}: {written} is not in the dataset"
                listing.repairs.add(Repair.NO_IMAGE, name, detail, objects)
            elif image in owners and splits[owners[image]] and not splits[name]:
                detail = f"{name} repeats the labels in {owners[image]}"
                listing.repairs.add(Repair.REPEATED_IMAGE, image, detail, objects)
            elif image in owners and splits[owners[image]] == splits[name]:
                raise UserError(f"{owners[image]} and {name} both label {image}. Remove one.")
            else:
                owners[image] = name
                _read_image(name, rows, Sample(image, split), listing)
    listing.sort_classes()
    listing.split_by_folders()
    # An image with no objects has no row, so it is like an image with no label file.
    folders = defaultdict(set)
    for sample in listing.samples:
        folders[folder_of(sample.name)].add(sample.split)
    for image in tree.images:
        if image not in owners and (found := folders.get(folder_of(image))):
            split = next(iter(found)) if len(found) == 1 else TRAIN
            listing.add_image(Sample(image, split, labelled=False))
    return listing


def _rows_by_image(tree: Tree, name: str) -> dict[str, list[tuple[int, Row]]]:
    images = defaultdict(list)
    for line, row in _rows(tree, name):
        if not row["image"]:
            raise UserError(f"{name}, line {line}: the row names no image.")
        images[row["image"]].append((line, row))
    return images


def _rows(tree: Tree, name: str) -> Iterator[tuple[int, Row]]:
    found = _format(tree, name)
    assert found
    if "class" not in found.columns and found.other_titles:
        raise UserError(
            f"{name} has no column called `class`. If {found.other_titles[0]!r:.40} or another "
            "column holds the classes, rename it. Otherwise add one."
        )
    text = io.StringIO(tree.text(name, limits.INDEX_FILE_BYTES), newline=None)
    reader = csv.reader(text, delimiter=found.delimiter, skipinitialspace=True)
    try:
        for cells in islice(reader, found.header_rows, None):
            cells += [""] * (max(found.columns.values()) + 1 - len(cells))
            row = {key: cells[at].strip() for key, at in found.columns.items()}
            is_header = row["left"][:1].isalpha() and _columns(cells) == found.columns
            if any(row.values()) and not is_header:  # files joined end to end repeat the header
                yield reader.line_num, row
    except csv.Error as error:
        raise UserError(f"{name}, line {reader.line_num}: not valid CSV ({error}).") from None


def _has_box(row: Row) -> bool:
    return bool(row["left"] or row["top"])


def _read_image(name: str, rows: list[tuple[int, Row]], sample: Sample, listing: Listing) -> None:
    place, largest = listing.add_image(sample), 0.0
    for line, row in rows:
        if not _has_box(row):
            continue
        try:
            if not (title := row.get("class", "object")):
                raise ValueError("the row has no class")
            corners = _corners(row)
            label = listing.add_class(title, None, name)
            listing.add_box(place, corners, label, flag(row.get("ignored")))
        except UserError:
            raise
        except ValueError as error:
            raise UserError(f"{name}, line {line}: {error}.") from None
        largest = max(largest, *corners)
    sample.relative = largest <= 1.01  # as in Open Images
    if not sample.relative:
        sample.declared = declared_size(rows[0][1].get("width"), rows[0][1].get("height"))


def _corners(row: Row) -> Corners:
    left, top = number(row["left"]), number(row["top"])
    if "right" in row:
        return left, top, number(row["right"]), number(row["bottom"])
    return left, top, left + number(row["box_width"]), top + number(row["box_height"])
