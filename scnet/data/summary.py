"""What a person should know about a prepared dataset: as summary.json, as text and as a picture."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from scnet.data.draw import draw
from scnet.data.images import Pixels
from scnet.data.letterbox import fitted, resize
from scnet.data.listing import DETECTION
from scnet.data.names import TRAIN, fold
from scnet.data.repairs import Repair, Repairs
from scnet.data.shards import FORMAT, Dataset, Split
from scnet.files import read_json
from scnet.text import printable

Summary = dict[str, Any]

SUMMARY = "summary.json"
SHEET = "samples.jpg"

_USUAL_SIZES = (160, 256, 320, 416, 512, 640, 1024)
_TINY = 8  # pixels: the finest stride of the detector
_TILE, _COLUMNS, _TILES = 320, 4, 12
_MOST_CLASS_LINES = 30


def write_summary(
    dataset: Dataset,
    layout: str,
    repairs: Repairs,
    objects: int,
    near_copies: list[dict[str, str]],
    warnings: list[str],
) -> None:
    opened = [dataset.split(name) for name in dataset.splits]
    splits = {split.name: _count(dataset, split) for split in opened}
    summary = {
        "format_version": FORMAT,
        "kind": dataset.kind,
        "layout": layout,
        "classes": dataset.classes,
        "category_ids": dataset.category_ids,
        "splits": splits,
        "warnings": _warnings(dataset, splits) + _near_copy_warnings(near_copies) + warnings,
        "near_copies_across_splits": len(near_copies),
        "pixel_range": dataset.pixel_range,
        "box_sizes": [found for size in _USUAL_SIZES if (found := box_sizes(opened[0], size))],
        "objects": {"read": objects, "left_out": sum(entry.objects for entry in repairs.made)},
        "repair_counts": repairs.counts(),
        "repairs": repairs.entries(),
        "near_copies": near_copies,
    }
    # A file name that is not valid Unicode is written with JSON's own escapes.
    with (dataset.path / SUMMARY).open("w", encoding="utf-8", errors="backslashreplace") as file:
        json.dump(summary, file, indent=1, ensure_ascii=False)
    Image.fromarray(_sample_sheet(dataset, opened[0])).save(dataset.path / SHEET, quality=88)


def _count(dataset: Dataset, split: Split) -> Summary:
    classes = len(dataset.classes)
    counts: Summary = {"images": len(split), "labelled": split.labelled}
    if dataset.kind == DETECTION:
        per_image = np.diff(split.box_starts)
        owners = np.repeat(np.arange(len(split)), per_image)[~split.crowd]
        labels = split.labels[~split.crowd]
        columns = {
            "images": np.bincount(
                np.unique(owners * classes + labels) % classes, minlength=classes
            ),
            "boxes": np.bincount(labels, minlength=classes),
        }
        counts["boxes"] = len(split.boxes)
        counts["ignored_boxes"] = int(split.crowd.sum())
        counts["background_images"] = int((per_image == 0).sum())
    else:
        columns = {"images": np.bincount(split.labels, minlength=classes)}
    counts["classes"] = {
        name: {key: int(column[label]) for key, column in columns.items()}
        for label, name in enumerate(dataset.classes)
    }
    absent = [name for name, found in counts["classes"].items() if not found["images"]]
    return counts | {"missing_classes": absent if split.labelled else []}


def _warnings(dataset: Dataset, splits: dict[str, Summary]) -> list[str]:
    warnings = (
        [] if TRAIN in splits else ["There is no training split: this set can only be scored."]
    )
    for name, counts in splits.items():
        if missing := counts["missing_classes"]:
            more = f" and {len(missing) - 8} more" if len(missing) > 8 else ""
            warnings.append(f"{name} has no example of {', '.join(map(repr, missing[:8]))}{more}.")
    spellings = defaultdict(list)
    for name in dataset.classes:
        spellings[fold(name)].append(repr(name))
    twins = [" and ".join(names) for names in spellings.values() if len(names) > 1]
    return warnings + [f"{names} are separate classes that differ only in case." for names in twins]


def _near_copy_warnings(near_copies: list[dict[str, str]]) -> list[str]:
    if not near_copies:
        return []
    file, other = (printable(near_copies[0][key]) for key in ("file", "near_copy_of"))
    return [
        f"{len(near_copies):,} validation or test images are near copies of images in another "
        f"split, such as {file} of {other}. Scores on them are too high. {SUMMARY} lists them."
    ]


def box_sizes(split: Split, size: int, tile: int = 0) -> Summary | None:
    """How large a split's boxes are once an image's longest side, or a `tile`, is `size` pixels."""
    if split.crowd.all():
        return None
    longest = np.full(len(split), tile) if tile else split.sizes.max(axis=1)
    scales = np.repeat(size / longest, np.diff(split.box_starts))
    sides = ((split.boxes[:, 2:] - split.boxes[:, :2]) * scales[:, None])[~split.crowd]
    lengths = np.sqrt(sides[:, 0] * sides[:, 1])
    low, median, high = np.percentile(lengths, (5, 50, 95)).round(1).tolist()
    shares = {
        "tiny": np.minimum(sides[:, 0], sides[:, 1]) < _TINY,
        "small": lengths < 32,
        "medium": (lengths >= 32) & (lengths < 96),
        "large": lengths >= 96,
    }
    rounded = {key: round(float(chosen.mean()), 4) for key, chosen in shares.items()}
    return {"size": size, "p5": low, "median": median, "p95": high, **rounded}


def _sample_sheet(dataset: Dataset, split: Split) -> Pixels:
    """Images from all through the split, read back from the shards."""
    chosen = np.linspace(0, len(split) - 1, min(_TILES, len(split))).round().astype(int).tolist()
    sheet = np.full((-(-len(chosen) // _COLUMNS) * _TILE, _COLUMNS * _TILE, 3), 48, np.uint8)
    side = _TILE - 8
    with ThreadPoolExecutor(_COLUMNS) as pool:
        images = list(pool.map(lambda index: split.image(index, side), chosen))
    for place, index in enumerate(chosen):
        width, height = fitted(tuple(split.sizes[index].tolist()), side)
        image = resize(images[place], (width, height))
        if dataset.kind == DETECTION:
            boxes, labels, crowd = split.objects(index)
            boxes, labels = boxes[~crowd] * (side / split.sizes[index].max()), labels[~crowd]
        else:
            boxes, labels = np.array([[0, 0, width, height]], np.float32), split.labels[[index]]
        top, left = place // _COLUMNS * _TILE + 4, place % _COLUMNS * _TILE + 4
        sheet[top : top + height, left : left + width] = draw(image, boxes, labels, dataset.classes)
    return sheet


def repair_lines(summary: Summary, folder: Path) -> list[str]:
    """A count of each kind of repair, with its first file."""
    first: dict[str, str] = {}
    for entry in summary["repairs"]:
        first.setdefault(entry["kind"], entry["file"])
    lines = [
        f"{count:>9,}  {Repair[kind.upper()].value}"
        + (f" ({printable(first[kind])}{', ...' if count > 1 else ''})" if first[kind] else "")
        for kind, count in summary["repair_counts"].items()
    ]
    return [f"Repairs, each listed in {folder / SUMMARY}:", *lines] if lines else []


def describe(dataset: Dataset, summary: Summary, size: int, tile: int = 0) -> list[str]:
    """Counts by class and split, and box sizes at the resolution `size` of an image or a `tile`."""
    splits, is_detection = summary["splits"], dataset.kind == DETECTION

    def cell(counts: Summary) -> str:
        return f"{counts['images']:,}" + (f" / {counts['boxes']:,}" if is_detection else "")

    table = [["images / boxes" if is_detection else "images", *splits]]
    table.append(["all", *map(cell, splits.values())])
    for name in dataset.classes[:_MOST_CLASS_LINES]:
        table.append([printable(name), *(cell(s["classes"][name]) for s in splits.values())])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [
        "   ".join([title.ljust(first), *map(str.rjust, cells, widths, strict=False)])
        for title, *cells in table
    ]
    if len(dataset.classes) > _MOST_CLASS_LINES:
        lines.append(f"... and {len(dataset.classes) - _MOST_CLASS_LINES} more classes")
    if ignored := sum(counts.get("ignored_boxes", 0) for counts in splits.values()):
        lines.append(f"{ignored:,} crowd or difficult boxes are ignored in training and scoring.")
    if tile:
        lines.append(f"The objects are small for their images, so training cuts {tile} px tiles.")
    if sizes := box_sizes(dataset.split(dataset.splits[0]), size, tile):
        advice = ": train at a larger size to find those" if sizes["tiny"] > 0.1 else ""
        lines += [
            f"At {size} px, nine in ten boxes measure {sizes['p5']:.0f} to {sizes['p95']:.0f} px, "
            f"and the median is {sizes['median']:.0f}.",
            f"{sizes['tiny']:.0%} have a side under {_TINY} px{advice}.",
        ]
    return lines


def split_was_made(dataset: Dataset) -> bool:
    """Whether scnet chose the validation images, since the source had none."""
    return "split_made" in read_json(dataset.path / SUMMARY)["repair_counts"]
