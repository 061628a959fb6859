"""Decide which images train and which validate, so that none does both."""

from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray

from scnet.data.listing import CLASSIFICATION, CROWD, IMAGE, LABEL, Listing
from scnet.data.names import SPLITS, TEST, TRAIN, VAL
from scnet.data.repairs import Repair
from scnet.errors import UserError

VAL_SHARE = 0.2
MOST_VAL_IMAGES = 5000

Content = tuple[int, int]  # the hash of an image's pixels
Classes = dict[int, set[str]]  # image -> the classes in it


def assign_splits(
    listing: Listing, rows: NDArray[np.float64], facts: NDArray[np.void], usable: NDArray[np.bool_]
) -> dict[str, list[int]]:
    """The listing's `usable` images, by split. Splits with no images are left out."""
    contents: list[Content] = list(map(tuple, facts["pixels"].tolist()))
    members: dict[str, list[int]] = {split: [] for split in SPLITS}
    for index in np.flatnonzero(usable).tolist():
        members[listing.samples[index].split or TRAIN].append(index)
    if members[TRAIN]:
        held_out = members[TEST] + members[VAL]
        members[TRAIN] = _without_leaks(listing, members[TRAIN], held_out, contents)
        if not members[TRAIN]:
            raise UserError(
                "Every training image is also in validation or test, so scores would mean nothing. "
                "Give those splits other images, or remove them and a validation split is made."
            )
        if TEST not in listing.unlabelled:  # validation chooses the model that test then scores
            members[TEST] = _without_leaks(listing, members[TEST], members[VAL], contents)
    if members[TRAIN] and not members[VAL]:
        shown, taught = _classes_of(listing, rows), _classes_of(listing, rows[rows[:, CROWD] == 0])
        moved = _choose_validation(members[TRAIN], _by_original(listing, contents), shown, taught)
        members[VAL] = sorted(moved)
        left = [index for index in members[TRAIN] if index not in moved]
        members[TRAIN] = _without_leaks(listing, left, members[VAL], contents)
        for index in members[VAL]:
            listing.repairs.add(Repair.SPLIT_MADE, listing.samples[index].name)
    return {split: indices for split, indices in members.items() if indices}


def _without_leaks(
    listing: Listing, images: list[int], others: list[int], contents: list[Content]
) -> list[int]:
    twins = {contents[index]: listing.samples[index] for index in others}
    kept = []
    for index in images:
        if twin := twins.get(contents[index]):
            detail = f"the same image as {twin.name} in {twin.split}"
            listing.repairs.add(Repair.LEAKED, listing.samples[index].name, detail)
        else:
            kept.append(index)
    return kept


def _by_original(listing: Listing, contents: list[Content]) -> list[Content]:
    """Roboflow's augmented copies, named ORIGINAL.rf.HASH, count as one image."""
    names = [sample.name.rpartition(".rf.")[0] for sample in listing.samples]
    least = {name: content for content, name in sorted(zip(contents, names, strict=True))[::-1]}
    return [least[name] if name else own for name, own in zip(names, contents, strict=True)]


def _classes_of(listing: Listing, rows: NDArray[np.float64]) -> Classes:
    names = list(listing.classes)
    classes: Classes = defaultdict(set)
    if listing.kind == CLASSIFICATION:
        classes.update((index, {names[s.label]}) for index, s in enumerate(listing.samples))
    for image, label in rows[:, [IMAGE, LABEL]].astype(np.int64).tolist():
        classes[image].add(names[label])
    return classes


def _choose_validation(
    images: list[int], contents: list[Content], shown: Classes, taught: Classes
) -> set[int]:
    """Take a share of each class's images, and never the last one that teaches a class.

    Pixel hashes are the seed, so the choice does not depend on file names, their order or the
    label format. Copies of one image move together. `taught` is `shown` less ignored boxes.
    """
    copies = defaultdict(list)
    for index in images:
        copies[contents[index]].append(index)
    lessons = {content: set().union(*(taught[i] for i in own)) for content, own in copies.items()}
    left = Counter(name for names in lessons.values() for name in names)
    if not left:
        return set()  # no boxes at all, which the caller reports
    frequency = Counter(name for index in images for name in shown[index])

    def rarest(content: Content) -> tuple[float, str]:
        own = shown[copies[content][0]]
        return min(((frequency[name], name) for name in own), default=(np.inf, ""))

    # Walking class by class, from the rarest up, spreads the share evenly over them.
    share, owed = min(VAL_SHARE, MOST_VAL_IMAGES / len(copies)), 1.0
    chosen: set[int] = set()
    for content in sorted(copies, key=lambda content: (rarest(content), content)):
        spare = all(left[name] > 1 for name in lessons[content])
        if owed >= 1 - 1e-9 and spare and (lessons[content] or chosen):
            chosen.update(copies[content])
            left.subtract(lessons[content])
            owed -= 1
        owed += share
    if not chosen:
        raise UserError(
            "There is no validation split, and too few labelled images to make one: "
            "each holds the only example of some class. Label more images."
        )
    return chosen
