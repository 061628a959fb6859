"""Match images with label files of their own, as YOLO, VOC and LabelMe keep them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import unquote

from scnet.data.images import SUFFIXES
from scnet.data.listing import Listing
from scnet.data.names import fold, folder_of, is_neutral, split_named, stem, suffix
from scnet.data.repairs import Repair
from scnet.errors import UserError

Member = tuple[str, str | None]  # an image and its split


def pairing_key(name: str) -> str:
    """Label Studio writes a name URL-encoded for the label file, and plain for the image."""
    return fold(unquote(name))


def pair(images: list[str], labels: list[str]) -> dict[str, str]:
    """Map each image to the label file with its stem, where there is one.

    Namesakes such as train/images/1.jpg and val/images/1.jpg are told apart by their folders.
    """
    by_place, by_stem = defaultdict(list), defaultdict(list)
    for image in images:
        key = pairing_key(stem(image))
        by_place[_place(folder_of(image)), key].append(image)
        by_stem[key].append(image)
    pairs: dict[str, str] = {}
    for label in labels:
        if found := by_place.get((_place(folder_of(label)), pairing_key(_image_stem(label)))):
            _claim(pairs, found, label)
    # Folders that do not mirror each other, like CVAT's obj_train_data and images, go by stem.
    mirrored = {folder_of(name) for both in pairs.items() for name in both}
    for label in sorted(set(labels) - set(pairs.values())):
        namesakes = by_stem.get(pairing_key(_image_stem(label)), ())
        if found := [image for image in namesakes if _may_pair(image, label, mirrored)]:
            _claim(pairs, found, label)
    return pairs


def members_by_folder(images: list[str], pairs: dict[str, str]) -> list[Member]:
    """The images of folders where some are labelled, in the splits that the folders name."""
    labelled = {folder_of(image) for image in pairs}
    return [
        (image, split_named(folder_of(image)) or split_named(folder_of(pairs.get(image, ""))))
        for image in images
        if folder_of(image) in labelled
    ]


def report_leftovers(
    labels: Iterable[str],
    pairs: dict[str, str],
    members: list[Member],
    listing: Listing,
    count_objects: Callable[[str], int],
    unlisted_is_intended: bool = False,
) -> None:
    """Report the label files that have no image, and the labelled images that are in no split."""
    used, paired = {image for image, _ in members}, set(pairs.values())
    for image, label in pairs.items():
        if image not in used:
            detail, objects = f"it has labels, {label}, but is in no split", count_objects(label)
            listing.repairs.add(Repair.UNUSED_IMAGE, image, detail, objects, unlisted_is_intended)
            listing.accounted.add(image)
    for label in labels:
        if label not in paired:
            listing.repairs.add(
                Repair.NO_IMAGE, label, "no image has its name", count_objects(label)
            )


@lru_cache(maxsize=4096)
def _place(folder: str) -> tuple[str, ...]:
    return tuple(part for part in fold(folder).split("/") if not is_neutral(part))


def _image_stem(label: str) -> str:
    """Some tools add their ending after the image's own, as in cat.jpg.xml."""
    name = stem(label)
    return stem(name) if suffix(name) in SUFFIXES else name


def _may_pair(image: str, label: str, mirrored: set[str]) -> bool:
    images, labels = folder_of(image), folder_of(label)
    if images in mirrored or len({split_named(images), split_named(labels)} - {None}) > 1:
        return False
    return labels not in mirrored or _place(images)[: len(_place(labels))] == _place(labels)


def _claim(pairs: dict[str, str], images: list[str], label: str) -> None:
    if len(images) > 1:
        images = _likeliest(images, label)
    if len(images) > 1:
        raise UserError(f"{label} could belong to {images[0]} or {images[1]}. Rename one of them.")
    if (other := pairs.setdefault(images[0], label)) != label:
        raise UserError(f"{other} and {label} both label {images[0]}. Remove one of them.")


def _likeliest(images: list[str], label: str) -> list[str]:
    def likeness(image: str) -> tuple[bool, int, bool, bool]:
        folder, home = folder_of(image), folder_of(label)
        return (
            fold(stem(label)).endswith(suffix(image)),
            len(set(folder.split("/")) & set(home.split("/"))),
            stem(image) == _image_stem(label),
            "Segmentation" not in folder,  # VOC's masks have their photographs' names
        )

    best = max(map(likeness, images))
    return [image for image in images if likeness(image) == best]
