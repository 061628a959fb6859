"""COCO box metrics, computed by hotcoco and equal to those of pycocotools.

Ids are renumbered on the way in, so id 0, repeated annotation ids and string ids all score right.
Boxes in this file are COCO's [x, y, w, h], in pixels. COCO's limit of 100 boxes an image is raised
for ground truth that has more objects than that in an image.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hotcoco
import numpy as np

from scnet.errors import UserError
from scnet.evaluation.limits import COCO_LIMIT, scoring_limit
from scnet.evaluation.verdicts import Verdicts
from scnet.files import read_json

# The order of COCO's twelve summary figures.
METRICS = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)
UNDEFINED = -1.0  # COCO's value for a size of object that the ground truth does not have.
_DIGITS = 13  # COCO adds an epsilon to a divisor, which would leave a perfect score just under 1.

Results = Path | str | list[dict[str, Any]] | np.ndarray


@dataclass(frozen=True)
class Truth:
    """Ground truth, indexed once and scored against any number of times."""

    coco: hotcoco.COCO
    images: dict[str, int]  # the file's id -> its number in `coco`
    categories: dict[str, int]
    names: tuple[str, ...]  # by category number
    class_objects: np.ndarray  # by category number; crowds are not counted
    limit: int  # the most boxes of one class that are scored in an image

    @property
    def objects(self) -> int:
        return int(self.class_objects.sum())


@dataclass(frozen=True)
class Scored:
    """Detections matched against ground truth."""

    truth: Truth
    matcher: hotcoco.COCOeval
    scores: np.ndarray  # (K,); the matcher knows row i as annotation i + 1
    labels: np.ndarray  # (K,) category numbers

    @property
    def metrics(self) -> dict[str, float]:
        """COCO's summary as fractions; UNDEFINED for a size with no objects."""
        metrics = dict(zip(METRICS, np.round(self.matcher.stats, _DIGITS).tolist(), strict=True))
        if self.truth.limit == COCO_LIMIT:
            return metrics
        # The summary now has the recall at the raised limit where COCO has that at 100 boxes.
        assert self.matcher.eval is not None
        recall = self.matcher.eval["recall"][:, :, 0, 2]
        ar100 = round(float(recall[recall != UNDEFINED].mean()), _DIGITS)
        return metrics | {"ar100": ar100, "ar": metrics["ar100"], "boxes_scored": self.truth.limit}

    def precision(self) -> np.ndarray:
        """(10 IoU thresholds, 101 recalls, categories); UNDEFINED for a class with no objects."""
        assert self.matcher.eval is not None
        return self.matcher.eval["precision"][..., 0, -1].round(_DIGITS)

    def verdicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Scores (K,) and whether each is right (K,) at IoU 0.5, without those on crowds."""
        judged = self.judged()
        return judged.scores, judged.right

    def judged(self) -> Verdicts:
        status = self.matcher.image_diagnostics(iou_thr=0.5)["dt_status"]
        rows = np.fromiter(status, np.int64, len(status)) - 1
        right = np.array([verdict == "tp" for verdict in status.values()], bool)
        return Verdicts(self.scores[rows], right, self.labels[rows], self.truth.class_objects)


def score(truth: Path | str | dict[str, Any], detections: Results) -> dict[str, float]:
    """COCO's metrics of a results file, its list, or rows [image, x, y, w, h, score, category]."""
    return match(read_truth(truth), detections).metrics


def match(truth: Truth, detections: Results) -> Scored:
    """Match detections, in any form that `score` takes, against the ground truth."""
    rows = _read_rows(truth, detections)
    matcher = hotcoco.COCOeval(truth.coco, truth.coco.load_res(rows), "bbox")
    matcher.params.max_dets = sorted({1, 10, COCO_LIMIT, truth.limit})
    matcher.evaluate()
    matcher.accumulate()
    matcher.summary_lines()  # fills in `stats` without printing
    return Scored(truth, matcher, rows[:, 5], rows[:, 6].astype(np.int64))


def read_truth(source: Path | str | dict[str, Any]) -> Truth:
    """Check and index a COCO annotation file, or its content."""
    where = "The ground truth" if isinstance(source, dict) else str(source)
    content = source if isinstance(source, dict) else read_json(Path(source))
    parts = ("images", "annotations", "categories")
    if not isinstance(content, dict) or not all(isinstance(content.get(p), list) for p in parts):
        raise UserError(f"{where} is not COCO ground truth, which has lists of {', '.join(parts)}.")

    images = _number(_column(content["images"], "id", where, "image"), where, "image")
    category_ids = _column(content["categories"], "id", where, "category")
    categories = _number(category_ids, where, "category")
    name_of = {_key(c["id"]): str(c.get("name", c["id"])) for c in content["categories"]}
    names = tuple(name_of[key] for key in categories)

    notes = content["annotations"]
    boxes = _numbers(_column(notes, "bbox", where, "annotation"), 4, where, "bbox")
    box_areas = boxes[:, 2] * boxes[:, 3]
    areas = [
        a if n.get("area") is None else n["area"] for n, a in zip(notes, box_areas, strict=True)
    ]
    crowd = _numbers([n.get("iscrowd") or 0 for n in notes], 1, where, "iscrowd")[:, 0] != 0
    if crowd.all():
        raise UserError(f"{where} has no objects to score against.")
    image_of = _look_up(_column(notes, "image_id", where, "annotation"), images, where, "image")
    labels = _look_up(
        _column(notes, "category_id", where, "annotation"), categories, where, "category"
    )
    coco = hotcoco.COCO.from_arrays(
        [{"id": number} for number in images.values()],
        [{"id": number, "name": str(number)} for number in categories.values()],
        image_of,
        labels,
        boxes,
        area=_numbers(areas, 1, where, "area")[:, 0],
        iscrowd=crowd,
    )
    limit = scoring_limit(int(np.bincount(image_of[~crowd]).max()))
    objects = np.bincount(labels[~crowd], minlength=len(names))
    return Truth(coco, images, categories, names, objects, limit)


def _read_rows(truth: Truth, source: Results) -> np.ndarray:
    """Detections as (K, 7) rows that use the truth's own numbering."""
    where = str(source) if isinstance(source, Path | str) else "The detections"
    content = read_json(Path(source)) if isinstance(source, Path | str) else source
    if isinstance(content, np.ndarray):
        rows = _numbers(content, 7, where, "row")
        images, boxes, scores, categories = rows[:, 0], rows[:, 1:5], rows[:, 5], rows[:, 6]
    elif isinstance(content, list):
        images, boxes, scores, categories = (
            _column(content, field, where, "detection")
            for field in ("image_id", "bbox", "score", "category_id")
        )
    else:
        raise UserError(f"{where} is not a COCO results file, which is a list of detections.")
    return np.column_stack(
        [
            _look_up(images, truth.images, where, "image"),
            _numbers(boxes, 4, where, "bbox"),
            _numbers(scores, 1, where, "score"),
            _look_up(categories, truth.categories, where, "category"),
        ]
    )


def _key(value: object) -> str:
    """The same key for the ids 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(ids: Iterable[object], where: str, kind: str) -> dict[str, int]:
    """Number ids in their numeric order, which is how pycocotools breaks ties between scores."""
    counts = Counter(map(_key, ids))
    for key, count in counts.items():
        if count > 1:
            raise UserError(f"{where}: {kind} id {key} is used {count} times.")
    return {key: n for n, key in enumerate(sorted(counts, key=lambda key: (len(key), key)))}


def _look_up(ids: Any, numbers: dict[str, int], where: str, kind: str) -> np.ndarray:
    distinct, places = ids, slice(None)
    if isinstance(ids, np.ndarray):
        distinct, places = np.unique(ids, return_inverse=True)  # type: ignore[assignment]
    try:
        return np.array([numbers[_key(value)] for value in distinct], np.int64)[places]
    except KeyError as error:
        raise UserError(
            f"{where}: {kind} id {error.args[0]} is not among the ground truth's {kind} ids."
        ) from None


def _column(records: Sequence[Any], field: str, where: str, kind: str) -> Any:
    for place, record in enumerate(records, 1):
        if not isinstance(record, dict) or field not in record:
            raise UserError(f'{where}: {kind} number {place} has no "{field}".')
    return [record[field] for record in records]


def _numbers(values: Any, width: int, where: str, field: str) -> np.ndarray:
    """(K, width) finite floats. Numbers written as strings are read."""
    try:
        array = np.asarray(values, np.float64).reshape(len(values), width)
        if np.isfinite(array).all():
            return array
    except TypeError, ValueError:
        pass
    wanted = "a finite number" if width == 1 else f"{width} finite numbers"
    raise UserError(f'{where}: each "{field}" must be {wanted}.')
