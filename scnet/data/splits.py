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


def assign_splits(
    listing: Listing, rows: NDArray[np.float64], facts: NDArray[np.void], usable: NDArray[np.bool_]
) -> dict[str, list[int]]:
    """The listing's `usable` images, by split. Splits with no images are left out."""
    contents: list[Content] = list(map(tuple, facts["pixels"].tolist()))
    members: dict[str, list[int]] = {split: [] for split in SPLITS}
    for index in np.flatnonzero(usable).tolist():
        members[listing.samples[index].split or TRAIN].append(index)
    if members[TRAIN]:
        members[TRAIN] = _without_leaks(listing, members, contents)
    if members[TRAIN] and not members[VAL]:
        moved = _choose_validation(members[TRAIN], contents, _classes_of(listing, rows))
        members[VAL] = sorted(moved)
        members[TRAIN] = [index for index in members[TRAIN] if index not in moved]
        for index in members[VAL]:
            listing.repairs.add(Repair.SPLIT_MADE, listing.samples[index].name)
    return {split: indices for split, indices in members.items() if indices}


def _without_leaks(
    listing: Listing, members: dict[str, list[int]], contents: list[Content]
) -> list[int]:
    held_out = {contents[index]: index for index in members[TEST] + members[VAL]}
    kept = []
    for index in members[TRAIN]:
        if contents[index] in held_out:
            twin = listing.samples[held_out[contents[index]]]
            detail = f"the same image as {twin.name} in {twin.split}"
            listing.repairs.add(Repair.LEAKED, listing.samples[index].name, detail)
        else:
            kept.append(index)
    if not kept:
        raise UserError(
            "Every training image is also in validation or test, so scores would mean nothing. "
            "Give those splits other images, or remove them and a validation split is made."
        )
    return kept


def _classes_of(listing: Listing, rows: NDArray[np.float64]) -> dict[int, set[int]]:
    if listing.kind == CLASSIFICATION:
        return {index: {sample.label} for index, sample in enumerate(listing.samples)}
    classes = defaultdict(set)
    for image, label in rows[rows[:, CROWD] == 0][:, [IMAGE, LABEL]].astype(np.int64).tolist():
        classes[image].add(label)
    return classes


def _choose_validation(
    images: list[int], contents: list[Content], classes_of: dict[int, set[int]]
) -> set[int]:
    """Take a share of each class's images, and never a class's last one.

    Pixel hashes are the seed, so the choice does not depend on file names, their order or the
    label format. Copies of one image move together.
    """
    copies, classes = defaultdict(list), defaultdict[Content, set[int]](set)
    for index in images:
        copies[contents[index]].append(index)
        classes[contents[index]] |= classes_of.get(index, set())
    left = Counter(label for labels in classes.values() for label in labels)
    if not left:
        return set()  # no boxes at all, which the caller reports
    # Walking from the rarest classes up spreads the share evenly over them.
    order = sorted(copies, key=lambda c: (min((left[k] for k in classes[c]), default=np.inf), c))
    share, owed = min(VAL_SHARE, MOST_VAL_IMAGES / len(order)), 1.0
    chosen: set[int] = set()
    for content in order:
        spare = all(left[label] > 1 for label in classes[content])
        if owed >= 1 and spare and (classes[content] or chosen):
            chosen.update(copies[content])
            left.subtract(classes[content])
            owed -= 1
        owed += share
    if not chosen:
        raise UserError(
            "There is no validation split, and too few labelled images to make one: "
            "each holds the only example of some class. Label more images."
        )
    return chosen
