"""Decide which images train and which validate, so that none does both."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scnet.data.listing import CLASSIFICATION, CROWD, IMAGE, LABEL, Listing
from scnet.data.names import SPLITS, TEST, TRAIN, VAL, frame_order
from scnet.data.near_copies import dominant_groups, group_near_copies, original_of
from scnet.data.repairs import Repair
from scnet.errors import UserError

VAL_SHARE = 0.2
MOST_VAL_IMAGES = 5000
_RUN_FRAMES = 50  # the most consecutive frames of unbroken footage that move as one

Members = dict[str, list[int]]  # split -> its images, as places in the listing


class Assignment(NamedTuple):
    """The splits that have images, and each held-out image that nearly copies another split's."""

    members: Members
    near_copies: list[dict[str, str]]


class _Group(NamedTuple):
    """Images that go to one side together. `draw` is a fixed random number from 0 to 1."""

    images: list[int]
    classes: set[int]
    draw: float
    earlier_splits: set[str]


def assign_splits(
    listing: Listing,
    rows: NDArray[np.float64],
    info: NDArray[np.void],
    usable: NDArray[np.bool_],
    earlier: Mapping[int, str],
) -> Assignment:
    """Place the listing's `usable` images, and make a validation split if there is none.

    `earlier` maps image identities to their sides in the last split made for this source.
    """
    identities: list[int] = info["identity"].tolist()
    members: Members = {split: [] for split in SPLITS}
    for index in np.flatnonzero(usable).tolist():
        members[listing.samples[index].split or TRAIN].append(index)
    if not members[TRAIN] or TRAIN in listing.unlabelled:
        return Assignment({split: images for split, images in members.items() if images}, [])
    held_out = members[TEST] + members[VAL]
    members[TRAIN] = _without_leaks(listing, members[TRAIN], held_out, identities)
    if not members[TRAIN]:
        raise UserError(
            "Every training image is also in validation or test, so scores would mean nothing. "
            "Give those splits other images, or remove them and a validation split is made."
        )
    scored = [TRAIN, VAL]
    if TEST not in listing.unlabelled:  # validation chooses the model that test then scores
        members[TEST] = _without_leaks(listing, members[TEST], members[VAL], identities)
        scored.append(TEST)
    groups = _near_copy_groups(listing, info, [i for split in scored for i in members[split]])
    near_copies = _across_splits(listing, {split: members[split] for split in scored}, groups)
    if not members[VAL]:
        parts = _divide(listing, members[TRAIN], groups, identities)
        moved = _choose_validation(_describe(listing, rows, parts, identities, earlier))
        members[VAL] = sorted(moved)
        members[TRAIN] = [index for index in members[TRAIN] if index not in moved]
        for index in members[VAL]:
            listing.repairs.add(Repair.SPLIT_MADE, listing.samples[index].name)
    return Assignment({split: images for split, images in members.items() if images}, near_copies)


def _without_leaks(
    listing: Listing, images: list[int], others: list[int], identities: list[int]
) -> list[int]:
    copies = {identities[index]: listing.samples[index] for index in others}
    kept = []
    for index in images:
        if copy := copies.get(identities[index]):
            detail = f"the same image as {copy.name} in {copy.split}"
            listing.skip_image(index, Repair.LEAKED, detail)
        else:
            kept.append(index)
    return kept


def _near_copy_groups(
    listing: Listing, info: NDArray[np.void], images: list[int]
) -> dict[int, int]:
    """Image -> group number."""
    originals = [original_of(listing.samples[index].name) for index in images]
    thumbnails, identities = info["thumbnail"][images], info["identity"][images].tolist()
    groups = group_near_copies(thumbnails, identities, originals)
    return dict(zip(images, groups.tolist(), strict=True))


def _across_splits(
    listing: Listing, members: Members, groups: dict[int, int]
) -> list[dict[str, str]]:
    first: dict[int, tuple[str, str]] = {}
    found = []
    for split, images in members.items():
        for index in images:
            name = listing.samples[index].name
            other_split, other = first.setdefault(groups[index], (split, name))
            if other_split != split:
                found.append({"file": name, "split": split, "near_copy_of": other})
    return found


def _divide(
    listing: Listing, images: list[int], groups: dict[int, int], identities: list[int]
) -> list[list[int]]:
    """The sets of images that stay together, each with its original or its first frame first."""
    images = sorted(images, key=lambda index: frame_order(listing.samples[index].name))
    keys: list[tuple[int, int]] = [(groups[index], 0) for index in images]
    # Unbroken footage is one long chain of near copies, so it is cut into runs of frames.
    for frames in dominant_groups(np.array([group for group, _ in keys])):
        length = min(_RUN_FRAMES, max(1, len(frames) // 10))
        runs: dict[int, int] = {}
        for place in frames.tolist():
            run = runs.setdefault(identities[images[place]], len(runs) // length)
            keys[place] = keys[place][0], run
    parts = defaultdict(list)
    for index, key in zip(images, keys, strict=True):
        parts[key].append(index)
    return list(parts.values())


def _describe(
    listing: Listing,
    rows: NDArray[np.float64],
    parts: list[list[int]],
    identities: list[int],
    earlier: Mapping[int, str],
) -> list[_Group]:
    classes: dict[int, set[int]] = defaultdict(set)
    if listing.kind == CLASSIFICATION:
        classes.update((index, {sample.label}) for index, sample in enumerate(listing.samples))
    for image, label in rows[rows[:, CROWD] == 0][:, [IMAGE, LABEL]].astype(np.int64).tolist():
        classes[image].add(label)
    return [
        _Group(
            part,
            set().union(*(classes[index] for index in part)),
            identities[part[0]] / 2**64,
            {earlier[identities[index]] for index in part if identities[index] in earlier},
        )
        for part in parts
    ]


def _choose_validation(groups: list[_Group]) -> set[int]:
    """Hold out the groups whose draw is below VAL_SHARE, but never the last one with some class.

    A draw comes from the pixels of the group's first image, so other images do not change it.
    A group that was on one side earlier stays there.
    """
    left = Counter(label for group in groups for label in group.classes)
    if not left:
        return set()  # no boxes at all, which the caller reports

    def priority(group: _Group) -> float:
        if TRAIN in group.earlier_splits:
            return group.draw + 1
        return group.draw - 1 if group.earlier_splits else group.draw

    chosen: set[int] = set()
    has_objects = False
    for group in sorted(groups, key=priority):
        wanted = priority(group) < VAL_SHARE and len(chosen) < MOST_VAL_IMAGES
        needed = bool(group.classes) and not has_objects
        if (wanted or needed) and all(left[label] > 1 for label in group.classes):
            chosen.update(group.images)
            left.subtract(group.classes)
            has_objects |= bool(group.classes)
    if not has_objects:
        raise UserError(
            "There is no validation split, and too few labelled images to make one: "
            "each holds the only example of some class, or is a near copy of it. Label more images."
        )
    return chosen
