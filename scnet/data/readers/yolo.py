"""YOLO and Darknet: a text file for each image, with a row of fractions for each object."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from scnet.data import limits
from scnet.data.images import SUFFIXES
from scnet.data.listing import LABEL, Corners, Listing, Sample, bounds, number
from scnet.data.names import TEST, TRAIN, base, fold, folder_of, split_named, stem, suffix
from scnet.data.readers.pairing import Member, members_by_folder, note_leftovers, pair
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError

Settings = dict[str, Any]

_CLASS_FILES = re.compile(r".*\.(names|labels)|_?(predefined_)?(classes|labels|names)\.txt")
_NOTES = re.compile(r"readme.*|licen[cs]e|requirements|notes")
_OVERSHOOT = 0.5  # a fraction further outside 0..1 than this is no rounding error
_MOST_UNNAMED_CLASSES = 10_000
_SETTINGS_BYTES = 1 << 20


def label_files(tree: Tree) -> list[str]:
    """Text files that may be labels or lists of images, if any has an image's name."""
    texts = [
        name
        for name in tree.with_suffix(".txt")
        if not _CLASS_FILES.fullmatch(fold(base(name))) and "ImageSets/" not in name
    ]
    stems = {fold(part(image)) for image in tree.images for part in (stem, base)} if texts else ()
    namesakes = [name for name in texts if fold(stem(name)) in stems]
    others = [name for name in texts if fold(stem(name)) not in stems]
    return namesakes and namesakes + [n for n in others if not _NOTES.fullmatch(fold(stem(n)))]


def read(tree: Tree, texts: list[str]) -> Listing:
    listing = Listing(relative=True)
    settings_file, settings = _find_settings(tree)
    pairs = pair(tree.images, texts)
    paired = set(pairs.values())
    lists = [name for name in texts if name not in paired and _is_image_list(tree, name)]
    members = _members(tree, settings_file, settings, lists, pairs, listing)
    note_leftovers(
        tree.images, (t for t in texts if t not in lists), pairs, members, listing.repairs
    )
    if not any(split == TEST and image in pairs for image, split in members):
        listing.unlabelled.add(TEST)

    _read_labels(tree, members, pairs, settings_file, settings, listing)
    return listing


def _read_labels(
    tree: Tree,
    members: list[Member],
    pairs: dict[str, str],
    settings_file: str,
    settings: Settings,
    listing: Listing,
) -> None:
    names_file, names = _class_names(tree, settings_file, settings)
    labels = {own: listing.add_class(name, own, names_file) for own, name in sorted(names.items())}
    known = f"the {len(names)} names in {names_file}" if names else "any likely count of classes"
    for image, split in members:
        place = listing.add_image(Sample(image, split))
        for line, text in tree.lines(pairs[image]) if image in pairs else ():
            if text.startswith("#"):
                continue
            try:
                own, corners, is_polygon = _row(text, "kpt_shape" in settings)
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


def _row(text: str, has_keypoints: bool) -> tuple[int, Corners, bool]:
    """A row's class number, its xyxy box in fractions, and whether it was a polygon."""
    fields = text.partition("#")[0].split()
    if len(fields) == 1:
        fields = re.split("[,;]", fields[0].rstrip(",;"))
    own, *values = (number(field.rstrip(",;")) for field in fields)
    if own < 0 or not own.is_integer():
        raise ValueError(f"the class {fields[0]!r} is not a whole number from 0 up")
    values = values[:4] if has_keypoints else values
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"the row has {len(fields)} values. A box has 5 (class, x, y, width, height), "
            "and a polygon has a class and 3 or more points"
        )
    if abs(largest := max(values, key=abs)) > 1 + _OVERSHOOT:
        raise ValueError(f"{largest:g} looks like pixels. YOLO rows hold fractions, from 0 to 1")
    if len(values) > 4:
        return int(own), bounds(values), True
    x, y, width, height = values
    return int(own), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), False


def _find_settings(tree: Tree) -> tuple[str, Settings]:
    """The data.yaml, whatever it is called."""
    names = [tree.chosen] if tree.chosen else tree.with_suffix(".yaml", ".yml")
    found = {
        name: _parse_settings(tree, name)
        for name in names
        if tree.chosen or re.search(rb"(?i)(\bnames|\bnc)['\"]?\s*:", tree.read(name))
    }
    if not found:
        return _darknet_settings(tree)
    first, *others = sorted(found, key=lambda name: name.count("/"))
    for other in others:
        if _names_in(tree, other, found[other]) != _names_in(tree, first, found[first]):
            raise UserError(
                f"{first} and {other} name different classes. "
                "Move one away, or name the other in place of the folder."
            )
    return first, found[first]


def _darknet_settings(tree: Tree) -> tuple[str, Settings]:
    """Darknet's obj.data says which list validates: often the one called test.txt."""
    for name in tree.with_suffix(".data"):
        if re.search(rb"\btrain\s*=", tree.start(name)):
            entries = (text.partition("=") for _, text in tree.lines(name))
            settings = {key.strip().lower(): value.strip() for key, _, value in entries}
            return name, {key: settings[key] for key in ("train", "valid") if key in settings}
    return "", {}


def _parse_settings(tree: Tree, name: str) -> Settings:
    try:
        # The base loader leaves every value as text, so classes called `no` or `010` survive.
        content = YAML(typ="base").load(tree.text(name, _SETTINGS_BYTES).replace("\t", "  "))
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise UserError(f"{name}, line {line}: not valid YAML ({error.problem}).") from None
    except (YAMLError, RecursionError):
        raise UserError(f"{name} is not valid YAML.") from None
    if not isinstance(content, dict):
        raise UserError(f"{name} must hold keys such as `train` and `names`.")
    return {str(key).lower(): value for key, value in content.items()}


def _names_in(tree: Tree, file: str, settings: Settings) -> dict[int, str]:
    written = settings.get("names") or []
    if isinstance(written, str) and any(base(written) == base(name) for name in tree.files):
        return {}  # the name of a class file, which _class_names finds
    try:
        entries = written.items() if isinstance(written, dict) else enumerate(written)
        names = {int(number(own)): name for own, name in entries}
        count = number(settings.get("nc") or len(names))
    except ValueError as error:
        raise UserError(f"{file}: in `names` or `nc`, {error}.") from None
    if isinstance(written, str) or not all(
        isinstance(n, str) and n.strip() for n in names.values()
    ):
        raise UserError(f"{file}: `names` must be a list of names, or a map from numbers to names.")
    if names and count != len(names):
        raise UserError(f"{file}: `nc` is {count:g}, but `names` has {len(names)} entries.")
    return names


def _class_names(tree: Tree, settings_file: str, settings: Settings) -> tuple[str, dict[int, str]]:
    """Class numbers to names, and the file that gives them."""
    if names := _names_in(tree, settings_file, settings):
        return settings_file, names
    files = tree.with_suffix(".names", ".labels", ".txt")
    tables = {
        name: [text for _, text in tree.lines(name)]
        for name in files
        if _CLASS_FILES.fullmatch(fold(base(name)))
    }
    if not tables:
        return "", {}
    longest = max(tables, key=lambda name: len(tables[name]))
    for name, table in tables.items():
        if table != tables[longest][: len(table)]:  # labelImg's list grows as classes are added
            raise UserError(f"{name} and {longest} name different classes. Make them agree.")
    return longest, dict(enumerate(tables[longest]))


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
    for split, written in _stated_paths(settings_file, settings):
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
    return [*members, *rest]


def _stated_paths(file: str, settings: Settings) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if (split := split_named(key, whole=True)) and value not in ("", "null", "~", "None"):
            for written in value if isinstance(value, list) else [value]:
                if not isinstance(written, str):
                    raise UserError(f"{file}: `{key}` must be a path or a list of paths.")
                yield split, written


def _find(names: list[str], written: str, file: str) -> list[str]:
    """Those of `names` at or under the path that the settings `file` gives.

    Such paths rarely resolve as written, so the longest ending that the dataset has is taken:
    from the file's folder if it can be, else from any other.
    """
    path = written.strip().replace("\\", "/")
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
