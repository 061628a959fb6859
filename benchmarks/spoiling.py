"""Known mistakes in a dataset's labels, to count how many of them an audit finds."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scnet.auditing.overlap import iou
from scnet.data.shards import Dataset
from scnet.files import read_json, write_json

KINDS = ("missing", "class", "box", "spurious")
_LOOSE = (0.3, 0.6)  # a loosened box's IoU with the true one
_CLEAR = 0.1  # a spurious box's highest IoU with any true one
_HIT = 0.5
_TRIES = 1000


class Spoilt(NamedTuple):
    image: str  # the file's name, without its folder
    kind: str
    box: list[float]  # xyxy: as it is labelled now, or where the deleted box was


def spoil(dataset: Dataset, out: Path, share: float, seed: int) -> list[Spoilt]:
    """Write a COCO copy with mistakes for `share` of the boxes, equally many of each kind."""
    rng, splits = np.random.default_rng(seed), [*map(dataset.split, dataset.splits)]
    truths = [read_json(split.truth) for split in splits]
    boxes = [(truth, box) for truth in truths for box in truth["annotations"] if not box["iscrowd"]]
    chosen = rng.permutation(len(boxes))[: round(share * len(boxes))]
    picked = (boxes[index] for index in chosen)
    spoilt = [_spoil(truth, box, kind, rng) for (truth, box), kind in zip(picked, cycle(KINDS))]
    for split, truth in zip(splits, truths, strict=True):
        (out / split.name).mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(truth["images"]):
            image["file_name"] = Path(image["file_name"]).name
            (out / split.name / image["file_name"]).write_bytes(split.data(index))
        write_json(out / split.name / "_annotations.coco.json", truth)
    return spoilt


def _spoil(truth: Any, annotation: Any, kind: str, rng: np.random.Generator) -> Spoilt:
    image = next(image for image in truth["images"] if image["id"] == annotation["image_id"])
    box, size = _corners(annotation), np.array([image["width"], image["height"]])
    true, sides = box, box[2:] - box[:2]
    if kind == "missing":
        truth["annotations"].remove(annotation)
    elif kind == "class":
        others = [c["id"] for c in truth["categories"] if c["id"] != annotation["category_id"]]
        annotation["category_id"] = int(rng.choice(others))
    elif kind == "box":  # each edge moves by up to half of the box's side
        box = _draw(
            lambda: (true + rng.uniform(-0.5, 0.5, 4) * np.tile(sides, 2)).clip(0, [*size, *size]),
            lambda new: abs(iou(new[None], true[None]).item() - np.mean(_LOOSE)) / np.ptp(_LOOSE),
            at_most=0.5,
        )
    else:  # a copy of the box, in a place with no object
        own = np.stack([_corners(a) for a in truth["annotations"] if a["image_id"] == image["id"]])
        box = _draw(
            lambda: np.tile(rng.uniform(0, size - sides), 2) + np.r_[0, 0, sides],
            lambda new: iou(new[None], own).max(),
            at_most=_CLEAR,
        )
        annotation = annotation | {"id": max(a["id"] for a in truth["annotations"]) + 1}
        truth["annotations"].append(annotation)
    sides = box[2:] - box[:2]
    annotation |= {"bbox": [*box[:2].tolist(), *sides.tolist()], "area": sides.prod().item()}
    return Spoilt(Path(image["file_name"]).name, kind, box.tolist())


def _corners(annotation: Any) -> np.ndarray:
    left, top, width, height = annotation["bbox"]
    return np.array([left, top, left + width, top + height], np.float64)


def _draw(
    make: Callable[[], np.ndarray], cost: Callable[[np.ndarray], float], at_most: float
) -> np.ndarray:
    """The first box that is good enough, or else the best one."""
    return min((make() for _ in range(_TRIES)), key=lambda box: max(cost(box), at_most))


def hits(suspects: Sequence[Mapping[str, Any]], spoilt: Sequence[Spoilt]) -> list[Spoilt | None]:
    """The mistake that each suspect lies on, if any. Each mistake counts once."""
    left, found = list(spoilt), list[Spoilt | None]()
    for suspect in suspects:
        own = [mistake for mistake in left if mistake.image == Path(suspect["file_name"]).name]
        overlaps = iou(np.array([suspect["box"]]), np.reshape([m.box for m in own], (-1, 4)))[0]
        found.append(own[overlaps.argmax()] if overlaps.max(initial=0) >= _HIT else None)
        if mistake := found[-1]:
            left.remove(mistake)
    return found


def figures(suspects: Sequence[Mapping[str, Any]], spoilt: Sequence[Spoilt]) -> dict[str, Any]:
    """The share of spoilt boxes at the head of the list, and how many of each kind are there."""
    found = hits(suspects[: max(len(spoilt), 100)], spoilt)
    first = [(s["kind"], hit.kind) for s, hit in zip(suspects, found[:50], strict=False) if hit]
    return {
        "spoilt": len(spoilt),
        "precision_at_50": len(first) / 50,
        "right_kind_at_50": sum(said == kind for said, kind in first) / 50,
        "precision_at_100": sum(map(bool, found[:100])) / 100,
        "kinds_at_50": Counter(kind for _, kind in first),
        "kinds_in_as_many_as_spoilt": Counter(hit.kind for hit in found[: len(spoilt)] if hit),
    }
