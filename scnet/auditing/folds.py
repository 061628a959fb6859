"""Two halves of a dataset. A judge trains on one half, and judges the other."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scnet.data.identity import read_small
from scnet.data.names import base, frame_order
from scnet.data.near_copies import (
    Groups,
    Indices,
    dominant_groups,
    group_near_copies,
    near_frames,
    original_of,
    thumbnail,
)
from scnet.data.pixel_range import to_8_bit
from scnet.data.shards import Dataset, ImageLabels, Split


class Entry(NamedTuple):
    """One image of a dataset."""

    split: Split
    place: int

    @property
    def name(self) -> str:
        return self.split.file_name(self.place)

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.split.sizes[self.place].tolist()
        return width, height

    @property
    def identity(self) -> int:
        return int(self.split.identities[self.place])

    def data(self) -> bytes:
        return self.split.data(self.place)

    def objects(self) -> ImageLabels:
        return self.split.objects(self.place)


class Fold(NamedTuple):
    judged: Indices
    training: Indices  # none of them is a near copy of a judged image


def labelled_entries(dataset: Dataset) -> list[Entry]:
    """The images of all labelled splits, with the frames of a clip in order."""
    splits = [split for split in map(dataset.split, dataset.splits) if split.labelled]
    entries = [Entry(split, place) for split in splits for place in range(len(split))]
    return sorted(entries, key=lambda entry: frame_order(entry.name))


def make_folds(
    entries: Sequence[Entry], classes: int, known: NDArray[np.uint64]
) -> tuple[Fold, Fold]:
    """Halves that keep near copies together, and share out each class's objects evenly.

    `known` has the identities of the images that the judges' starting weights trained on. Those
    and their near copies are not judged.
    """
    with ThreadPoolExecutor(4) as pool:
        thumbnails = np.stack(list(pool.map(_thumbnail, entries)))
    identities = [entry.identity for entry in entries]
    keys = identities, [original_of(base(entry.name)) for entry in entries]
    groups = group_near_copies(thumbnails, *keys)
    is_new = ~np.isin(groups, groups[np.isin(np.array(identities, np.uint64), known)])

    # Unbroken footage is one long chain of near copies, so it has to be cut in the middle.
    chains, parts = dominant_groups(groups), groups.copy()
    for frames in chains:
        for half in filter(len, np.array_split(frames, 2)):
            parts[half] = half[0]
    counts = [np.bincount(entry.objects().labels, minlength=classes) for entry in entries]
    sides = _balanced_sides(parts, np.column_stack([counts, np.ones(len(entries))]))

    # A frame with a near copy on the other side of the cut is judged, but trains nobody.
    copies = Groups(len(entries))
    for key in keys:
        copies.join_equal(key)
    labels = copies.labels()
    trains = ~np.isin(labels, np.intersect1d(labels[sides == 0], labels[sides == 1]))
    for frames in chains:
        for pair in near_frames(thumbnails[frames]):
            first, second = frames[np.stack(pair)]
            across = sides[first] != sides[second]
            trains[first[across]] = trains[second[across]] = False

    def fold(side: int) -> Fold:
        own = sides == side
        return Fold(np.flatnonzero(own & is_new), np.flatnonzero(~own & trains))

    return fold(0), fold(1)


def _thumbnail(entry: Entry) -> NDArray[np.uint8]:
    return thumbnail(to_8_bit(read_small(entry.data()).values, entry.split.pixel_range))


def _balanced_sides(parts: Indices, counts: NDArray[np.float64]) -> Indices:
    """(N,) 0 or 1, the same for each part, so that both sides get about half of each column."""
    _, part_of = np.unique(parts, return_inverse=True)
    shares = np.zeros((part_of.max() + 1, counts.shape[1]))
    np.add.at(shares, part_of, counts / counts.sum(axis=0).clip(1))
    sides, lead = np.zeros(len(shares), np.int64), np.zeros(counts.shape[1])
    for part in np.argsort(-shares.max(axis=1), kind="stable"):  # the hardest to place go first
        sides[part] = lead @ shares[part] > 0
        lead += -shares[part] if sides[part] else shares[part]
    return sides[part_of]
