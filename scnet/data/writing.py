"""Write a checked dataset's index, its clean COCO files and its manifest."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from scnet.data.listing import CORNERS, CROWD, DETECTION, IMAGE, LABEL, Listing, Sample
from scnet.data.pixel_range import PixelRange
from scnet.data.repairs import Repair
from scnet.data.shards import FORMAT, MANIFEST, write_index
from scnet.files import digest, write_json

JsonObject = dict[str, Any]

_LARGEST_ID = 2**53  # results travel as rows of float64
_BATCH = 10_000


def write_dataset(
    root: Path,
    listing: Listing,
    rows: NDArray[np.float64],
    info: NDArray[np.void],
    members: dict[str, list[int]],
    shard_digests: list[str],
    pixel_range: PixelRange | None,
) -> None:
    category_ids = _category_ids(listing.category_ids)
    categories = [
        _identified(own, source_id) | {"name": name}
        for own, source_id, name in zip(
            category_ids, listing.category_ids, listing.classes, strict=True
        )
    ]
    for split, indices in members.items():
        own_rows = rows[np.isin(rows[:, IMAGE], indices)]
        own_rows[:, IMAGE] = np.searchsorted(indices, own_rows[:, IMAGE])
        samples = [listing.samples[index] for index in indices]
        _write_split(root, split, listing, samples, own_rows, info[indices], categories)
    # The identities follow from the shards. Without them, data keeps its earlier fingerprint.
    columns = {*root.glob("index/*")} - {*root.glob("index/*.identities.npy")}
    written = sorted([*root.glob("*.json"), *columns])
    manifest = {
        "format_version": FORMAT,
        "kind": listing.kind,
        "classes": list(listing.classes),
        "category_ids": category_ids,
        "splits": list(members),
        "unlabelled": sorted(listing.unlabelled & set(members)),
    } | ({"pixel_range": pixel_range} if pixel_range else {})
    fingerprint = digest(manifest, shard_digests, [_file_digest(path) for path in written])
    write_json(root / MANIFEST, manifest | {"fingerprint": fingerprint})


def _write_split(
    root: Path,
    split: str,
    listing: Listing,
    samples: list[Sample],
    rows: NDArray[np.float64],
    info: NDArray[np.void],
    categories: list[JsonObject],
) -> None:
    image_ids = _image_ids(split, samples, listing)
    is_detection = listing.kind == DETECTION
    labels = rows[:, LABEL] if is_detection else np.array([sample.label for sample in samples])
    columns = {
        "places": info["place"],
        "sizes": info["size"],
        "identities": info["identity"],
        "image_ids": np.array(image_ids, np.int64),
        "box_starts": np.searchsorted(rows[:, IMAGE], np.arange(len(samples) + 1)),
        "boxes": rows[:, CORNERS].astype(np.float32),
        "labels": labels.astype(np.int64),
        "crowd": rows[:, CROWD].astype(bool),
    }
    write_index(root, split, [sample.name for sample in samples], columns)
    if is_detection:
        images = (
            _identified(own, sample.source_id) | {"file_name": sample.name, "width": w, "height": h}
            for own, sample, (w, h) in zip(image_ids, samples, info["size"].tolist(), strict=True)
        )
        annotations = _annotations(rows, image_ids, [category["id"] for category in categories])
        sections = {"categories": categories, "images": images, "annotations": annotations}
        write_coco(root / f"{split}.json", sections)


def _identified(own: int, source_id: int | str | None) -> JsonObject:
    return {"id": own} if source_id in (own, None) else {"id": own, "source_id": source_id}


def _is_usable_id(source_id: int | str | None) -> TypeGuard[int]:
    return isinstance(source_id, int) and 0 <= source_id <= _LARGEST_ID


def _category_ids(source_ids: Sequence[int | str | None]) -> list[int]:
    """The source's ids where they are unique whole numbers, and free ones for the rest."""
    taken = set(source_ids)
    free = (own for own in count(1) if own not in taken)
    ids: dict[int, None] = {}
    for source_id in source_ids:
        ids[source_id if _is_usable_id(source_id) and source_id not in ids else next(free)] = None
    return list(ids)


def _image_ids(split: str, samples: list[Sample], listing: Listing) -> list[int]:
    ids = [sample.source_id for sample in samples if _is_usable_id(sample.source_id)]
    if len(set(ids)) == len(samples):
        return ids
    if any(sample.source_id is not None for sample in samples):
        listing.repairs.add(Repair.RENUMBERED, f"{split}.json", "source_id keeps each old id")
    return list(range(1, len(samples) + 1))


def _annotations(
    rows: NDArray[np.float64], image_ids: list[int], category_ids: list[int]
) -> Iterator[JsonObject]:
    """Ids count from 1, because pycocotools takes a match with annotation 0 for no match."""
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH].copy()
        corners = batch[:, CORNERS]
        corners[:, 2:] = (corners[:, 2:] - corners[:, :2]).round(6)
        for own, (image, *bbox, label, crowd, area) in enumerate(batch.tolist(), start + 1):
            yield {
                "id": own,
                "image_id": image_ids[int(image)],
                "category_id": category_ids[int(label)],
                "bbox": bbox,
                "area": area,
                "iscrowd": int(crowd),
            }


def write_coco(path: Path, sections: dict[str, Any]) -> None:
    """Write a batch of records at a time, so that a large set never exists whole as objects."""
    with path.open("w", encoding="ascii") as file:
        file.write('{"info":{},"licenses":[]')
        for key, records in sections.items():
            file.write(f',\n"{key}":[')
            for number, batch in enumerate(_batches(records)):
                file.write(("," if number else "") + json.dumps(batch, separators=(",", ":"))[1:-1])
            file.write("]")
        file.write("}\n")


def _batches(records: Iterable[JsonObject]) -> Iterator[list[JsonObject]]:
    remaining = iter(records)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
