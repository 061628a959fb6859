"""COCO JSON: the official layout, Roboflow's, or one file beside a folder of images."""

import re
from collections import Counter
from typing import Any

import numpy as np

from scnet.data import limits
from scnet.data.listing import (
    IMAGE,
    Listing,
    Sample,
    class_name,
    declared_size,
    flag,
    number,
    too_many_boxes,
)
from scnet.data.names import (
    SPLITS,
    TEST,
    TRAIN,
    VAL,
    base,
    fold,
    folder_of,
    shared_start,
    split_named,
    stem,
)
from scnet.data.readers.coco_boxes import box_of, mend_convention
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError

JsonObject = dict[str, Any]
Id = int | str

_OTHER_TASKS = re.compile(r"(captions|person_keypoints|panoptic|stuff|densepose|lvis)_")
_OFFICIAL = re.compile(r"(?:instances|image_info)_([a-z-]+)(20\d\d)\.json")


def label_files(tree: Tree) -> list[str]:
    if tree.chosen:
        return [tree.chosen]
    names = tree.with_suffix(".json")
    if any(base(name).startswith(("instances_", "image_info_")) for name in names):
        names = _official_choice([n for n in names if not _OTHER_TASKS.match(base(n))])
    return [name for name in names if _is_coco(tree, name)]


def _official_choice(names: list[str]) -> list[str]:
    """A copy of COCO holds several years and several test lists: take the newest, and test-dev."""
    official = {name: match for name in names if (match := _OFFICIAL.fullmatch(base(name)))}
    years = [match[2] for name, match in official.items() if base(name).startswith("instances")]
    newest = max(years or [match[2] for match in official.values()], default="")
    parts = {match[1] for match in official.values()}
    passed_over = {"unlabeled", "test"} if "test-dev" in parts else {"unlabeled"}
    return [
        name
        for name in names
        if name not in official
        or (official[name][2] == newest and official[name][1] not in passed_over)
    ]


def _is_coco(tree: Tree, name: str) -> bool:
    if re.search(r"^instances_|\.coco\.json$", base(name)):
        return True
    data = tree.read(name, limits.INDEX_FILE_BYTES)
    if data.isspace() or not data:  # a failed export, which must not pass for no labels
        return bool(split_named(stem(name)) or re.search("annot|label|coco|result", stem(name)))
    return b'"images"' in data and (b'"annotations"' in data or b'"file_name"' in data)


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing()
    for name in sorted(set(tree.with_suffix(".json")) - set(files)):
        if _OFFICIAL.fullmatch(base(name)) or _OTHER_TASKS.match(base(name)):
            listing.accounted.add(name)
            listing.repairs.add(Repair.UNUSED_FILE, name, "it is for another year or task of COCO")
    splits = {name: split_named(f"{folder_of(name)}/{stem(name)}") for name in files}
    whole: list[str] = []
    if {TRAIN, VAL} <= set(splits.values()):
        # A file of everything often stays beside the splits that were cut from it.
        whole = [name for name in files if splits[name] is None or "trainval" in base(name)]
        if not any(splits[name] == TRAIN for name in files if name not in whole):
            whole = []
    described: dict[tuple[str, str], str] = {}
    for name in sorted(
        files, key=lambda name: (name in whole, SPLITS.index(splits[name] or TRAIN))
    ):
        if not (name in whole and _repeats(tree, name, described)):
            listing.accounted.add(name)
            _read_file(tree, name, splits[name], listing, described)
    listing.split_by_folders()
    return listing


def _repeats(tree: Tree, name: str, described: dict[tuple[str, str], str]) -> bool:
    """Whether a file has images that are labelled already, or none at all."""
    taken = {fold(base(image)) for _, image in described}
    if not tree.read(name, limits.INDEX_FILE_BYTES).strip():
        return True
    records = _records(_parse(tree, name), "images", name)
    return not records or any(fold(base(_file_name(record, name))) in taken for record in records)


def _read_file(
    tree: Tree,
    name: str,
    split: str | None,
    listing: Listing,
    described: dict[tuple[str, str], str],
) -> None:
    content = _parse(tree, name)
    annotations = _records(content, "annotations", name)
    first_image, first_row = len(listing.samples), len(listing.box_rows())
    records = _records(content, "images", name)
    images = _read_images(tree, name, split, records, listing, described)
    labels = _read_categories(name, _records(content, "categories", name), annotations, listing)
    for sample in listing.samples[first_image:] if split == TEST and not annotations else ():
        sample.labelled = False
    orphans: Counter[Id] = Counter()
    for position, annotation in enumerate(annotations):
        try:
            _read_annotation(name, annotation, images, labels, listing, orphans)
        except ValueError as error:
            if isinstance(error, UserError):
                raise
            raise UserError(f"{name}, annotations[{position}]: {error}.") from None
    for (image_id, place), record in zip(images.items(), records, strict=True):
        if place is None:
            detail = f"{_file_name(record, name)} is not in the dataset"
            listing.repairs.add(Repair.NO_IMAGE, name, detail, orphans.pop(image_id, 0))
    for image_id, objects in orphans.items():
        listing.repairs.add(Repair.NO_IMAGE, name, f'{image_id!r} is not in "images"', objects)
    _check_convention(name, listing, first_image, first_row)


def _check_convention(name: str, listing: Listing, first_image: int, first_row: int) -> None:
    rows = listing.box_rows()[first_row:]
    sizes = np.array([s.declared or (np.nan, np.nan) for s in listing.samples[first_image:]])
    try:
        if len(rows) and mend_convention(rows, sizes[rows[:, IMAGE].astype(int) - first_image]):
            listing.repairs.add(Repair.CORNERS, name, 'each "area" shows that "bbox" holds corners')
    except ValueError as error:
        raise UserError(
            f'{name}: {error}. In COCO, "bbox" is [left, top, width, height] in pixels.'
        ) from None


def _parse(tree: Tree, name: str) -> JsonObject:
    boxes: Counter[object] = Counter()

    def slim(record: JsonObject) -> JsonObject:
        """Runs during parsing: outlines are most of COCO's bytes, and floods stop early."""
        if record.get("bbox"):
            record.pop("segmentation", None)
            if isinstance(image := record.get("image_id"), (int, float, str)):
                boxes[image] += 1
                if boxes[image] > limits.BOXES_PER_IMAGE:
                    raise too_many_boxes(f"{name}: image {image}")
        return record

    content = tree.json(name, limits.INDEX_FILE_BYTES, object_hook=slim)
    if not isinstance(content, dict) or "images" not in content:
        raise UserError(f'{name} is not a COCO file: it has no "images" list.')
    return content


def _records(content: JsonObject, key: str, name: str) -> list[JsonObject]:
    records = content.get(key) or []
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise UserError(f'{name}: "{key}" must be a list of objects.')
    return records


def _id(record: JsonObject, key: str) -> Id:
    """An id, so that 7, 7.0 and "7" are the same one."""
    value = record.get(key)
    if type(value) is int:
        return value
    if not isinstance(value, (str, float)):
        raise ValueError(f'"{key}" is missing, or is neither a number nor a string')
    text = str(value).strip()
    return int(whole[1]) if (whole := re.fullmatch(r"(-?\d{1,30})(\.0*)?", text)) else text


def _ids(records: list[JsonObject], key: str, name: str) -> list[Id]:
    """The records' own ids, which must be unique."""
    first: dict[Id, int] = {}
    for position, record in enumerate(records):
        try:
            own = _id(record, "id")
        except ValueError as error:
            raise UserError(f"{name}, {key}[{position}]: {error}.") from None
        if first.setdefault(own, position) != position:
            raise UserError(
                f"{name}, {key}[{position}]: the id {own!r} is repeated from {key}[{first[own]}]."
            )
    return list(first)


def _read_images(
    tree: Tree,
    name: str,
    split: str | None,
    records: list[JsonObject],
    listing: Listing,
    described: dict[tuple[str, str], str],
) -> dict[Id, int | None]:
    """Map the file's image ids to places in the listing; None where the image is missing."""
    ids = _ids(records, "images", name)
    paths = [_file_name(record, name) for record in records]
    found = _find_images(tree, name, split, paths)
    own: dict[str | None, int] = {}
    for image_id, record, image in zip(ids, records, found, strict=True):
        if image is None:
            continue
        if image in own:
            listing.repairs.add(Repair.REPEATED_IMAGE, image, f"{name} lists it under two ids")
        elif (other := described.setdefault((split or TRAIN, image), name)) != name:
            raise UserError(
                f"{other} and {name} both label {image}. "
                "Move one away, or name the other in place of the folder."
            )
        else:
            size = declared_size(record.get("width"), record.get("height"))
            own[image] = listing.add_image(Sample(image, split, image_id, size))
    return dict(zip(ids, map(own.get, found), strict=True))


def _file_name(record: JsonObject, name: str) -> str:
    written = record.get("file_name") or record.get("filename") or record.get("coco_url")
    if not isinstance(written, str):
        raise UserError(f'{name}: image {record.get("id")!r} has no "file_name".')
    return written.replace("\\", "/")


def _find_images(tree: Tree, name: str, split: str | None, paths: list[str]) -> list[str | None]:
    """Each path's image. Two different paths never share one, or their boxes would mix."""
    found = [tree.find_image(path, name, split) for path in paths]
    owners: dict[str, str] = {}
    for path, image in zip(paths, found, strict=True):
        if image and (rival := owners.setdefault(image, path)) != path:
            ends = [fold(text).split("/")[::-1] for text in (image, rival, path)]
            theirs, ours = shared_start(ends[:2]), shared_start(ends[::2])
            if theirs == ours:
                raise UserError(f"{name}: {rival!r} and {path!r} could both be {image}.")
            owners[image] = path if ours > theirs else rival
    return [i if i and owners[i] == path else None for path, i in zip(paths, found, strict=True)]


def _read_categories(
    name: str, records: list[JsonObject], annotations: list[JsonObject], listing: Listing
) -> dict[Id, int]:
    """Map the file's category ids to the listing's classes."""
    categories = dict(zip(_ids(records, "categories", name), records, strict=True))
    labels = {}
    for own in sorted(categories, key=lambda own: (isinstance(own, str), own)):
        title = categories[own].get("name")
        if not isinstance(title, (str, int, float)) or not class_name(str(title)):
            raise UserError(f'{name}: category {own!r} has no "name".')
        if _is_parent(categories[own], records) and not _is_used(own, annotations):
            listing.repairs.add(Repair.PARENT_DROPPED, name, f"{title!r} has no boxes of its own")
        else:
            labels[own] = listing.add_class(str(title), own, name)
    return labels


def _is_parent(category: JsonObject, records: list[JsonObject]) -> bool:
    return category.get("supercategory") in ("none", "", None) and any(
        other is not category and other.get("supercategory") == category["name"]
        for other in records
    )


def _is_used(category: Id, annotations: list[JsonObject]) -> bool:
    key = "category_id"
    return any(
        isinstance(a.get(key), (int, float, str)) and _id(a, key) == category for a in annotations
    )


def _read_annotation(
    name: str,
    record: JsonObject,
    images: dict[Id, int | None],
    labels: dict[Id, int],
    listing: Listing,
    orphans: Counter[Id],
) -> None:
    image_id, category = _id(record, "image_id"), _id(record, "category_id")
    if category not in labels:
        raise ValueError(f'category {category!r} is not among the "categories"')
    if (image := images.get(image_id)) is None:
        orphans[image_id] += 1
        return
    corners, repair = box_of(record)
    if corners is None:
        listing.repairs.add(
            Repair.NO_BOX, name, f"annotation {record.get('id')!r:.40} has no box", 1
        )
        return
    if repair:
        listing.repairs.add(repair, listing.samples[image].name)
    crowd = flag(record.get("iscrowd")) or flag(record.get("ignore"))
    listing.add_box(image, corners, labels[category], crowd, number(record.get("area") or 0))
