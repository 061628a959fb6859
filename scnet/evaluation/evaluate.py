"""Run a detector over a split of a dataset and score it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scnet.data.held_out import held_out
from scnet.errors import UserError
from scnet.evaluation.coco import UNDEFINED, Scored, Truth, match, read_truth
from scnet.evaluation.limits import most_objects, scoring_limit
from scnet.files import read_json

if TYPE_CHECKING:
    from scnet.data.shards import Dataset
    from scnet.inference.detector import Detector

SCORE_FLOOR = 0.001  # AP needs the whole precision-recall curve, so scoring keeps weak boxes.
FALLBACK_THRESHOLD = 0.25  # for a detector that finds nothing, where every threshold has F1 0
_BATCH = 16


@dataclass(frozen=True)
class Evaluation:
    """COCO's metrics, the confidence threshold with the best F1, and each class's results."""

    metrics: dict[str, float]
    threshold: float
    class_ap: dict[str, float]  # only classes with objects in the split
    curves: dict[str, np.ndarray]  # by class: (101,) precision at IoU 0.5, for recall 0 to 1

    @property
    def mean_curve(self) -> np.ndarray:
        return np.mean(list(self.curves.values()), axis=0)


def evaluate(detector: Detector, dataset: Dataset, split: str = "val") -> Evaluation:
    """Score a detector on a split. Unless that is `train`, images it trained on are left out."""
    dataset = held_out(dataset, split, detector.folder)
    labelled_truth(dataset, split)  # an unlabelled split fails before the long part
    return summarise(dataset, split, detect_split(detector, dataset, split))


def detect_split(
    detector: Detector,
    dataset: Dataset,
    split: str,
    indices: Sequence[int] | np.ndarray | None = None,
    advance: Callable[[int], object] | None = None,
) -> np.ndarray:
    """(K, 7) rows [image_id, x, y, w, h, score, category_id] for the split, or for `indices` of it.

    Classes are matched by name, and boxes of a class that the dataset lacks are left out.
    `advance` is told how many images each batch held.
    """
    category_of = _categories(detector.classes, dataset)
    images = dataset.split(split)
    # An unlabelled split is taken to be as crowded as the labelled ones.
    most = most_objects(images) or max(most_objects(dataset.split(s)) for s in dataset.splits)
    limit = scoring_limit(most)
    chosen = range(len(images)) if indices is None else indices
    rows = [np.empty((0, 7))]
    for start in range(0, len(chosen), _BATCH):
        batch = [int(i) for i in chosen[start : start + _BATCH]]
        results = detector([images.data(i) for i in batch], threshold=SCORE_FLOOR)
        for i, found in zip(batch, results, strict=True):
            order = np.argsort(-found.scores, kind="stable")
            keep = order[~np.isnan(category_of[found.labels[order]])][:limit]
            boxes = found.boxes[keep].astype(np.float64)
            boxes[:, 2:] -= boxes[:, :2]
            image_id = np.full(len(keep), images.image_ids[i])
            columns = [image_id, boxes, found.scores[keep], category_of[found.labels[keep]]]
            rows.append(np.column_stack(columns))
        if advance:
            advance(len(batch))
    every = np.concatenate(rows)
    return every[np.isfinite(every).all(axis=1)]  # a diverged network scores 0; it does not crash


def summarise(dataset: Dataset, split: str, rows: np.ndarray) -> Evaluation:
    """Score the rows of `detect_split` against the whole split."""
    return describe(match(labelled_truth(dataset, split), rows))


def describe(scored: Scored) -> Evaluation:
    """The metrics, the best threshold and each class's results, from matched detections."""
    threshold, at_threshold = best_f1(*scored.verdicts(), scored.truth.objects)
    precision = scored.precision()
    present = {
        name: precision[..., number]
        for number, name in enumerate(scored.truth.names)
        if precision[0, 0, number] != UNDEFINED
    }
    return Evaluation(
        metrics=scored.metrics | at_threshold,
        threshold=threshold,
        class_ap={name: float(table.mean()) for name, table in present.items()},
        curves={name: table[0] for name, table in present.items()},
    )


def best_f1(scores: np.ndarray, right: np.ndarray, objects: int) -> tuple[float, dict[str, float]]:
    """The threshold with the best F1 over all classes, and the precision, recall and F1 there.

    It lies halfway between the last score kept and the first dropped, so that the rounding of
    another runtime does not tip a box over it.
    """
    if not right.any():
        return FALLBACK_THRESHOLD, {"precision": 0.0, "recall": 0.0, "f1": 0.0}
    levels = np.unique(scores)[::-1]
    figures = sweep(scores, right, objects, levels)
    best = int(figures["f1"].argmax())
    below = np.append(levels, min(SCORE_FLOOR, levels[-1] / 2))[best + 1]
    return float(levels[best] + below) / 2, {k: float(v[best]) for k, v in figures.items()}


def sweep(
    scores: np.ndarray, right: np.ndarray, objects: int, thresholds: np.ndarray
) -> dict[str, np.ndarray]:
    """Precision, recall and F1 of the boxes at or above each threshold that keeps any box."""
    kept = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    hits = right.sum() - np.searchsorted(np.sort(scores[right]), thresholds)
    hits, kept = hits[kept > 0], kept[kept > 0]
    return {"precision": hits / kept, "recall": hits / objects, "f1": 2 * hits / (kept + objects)}


def has_objects(dataset: Dataset, split: str) -> bool:
    """Whether a split has anything to score against. COCO's test-dev has no public labels."""
    _require_detection(dataset)
    return not dataset.split(split).crowd.all()


def labelled_truth(dataset: Dataset, split: str) -> Truth:
    """The split's ground truth, indexed once a process. UserError if it has no objects."""
    if not has_objects(dataset, split):
        raise UserError(f"The {split} split has no labelled objects to score against.")
    images = dataset.split(split)
    ids = None if images.subset is None else frozenset(images.image_ids.tolist())
    return _cached_truth(images.truth, dataset.fingerprint, ids)


@lru_cache(maxsize=4)
def _cached_truth(path: Path, fingerprint: str, ids: frozenset[int] | None) -> Truth:
    if ids is None:
        return read_truth(path)
    content = read_json(path)
    for part, key in (("images", "id"), ("annotations", "image_id")):
        content[part] = [record for record in content[part] if record[key] in ids]
    return read_truth(content)


def _require_detection(dataset: Dataset) -> None:
    if dataset.kind != "detection":
        raise UserError(
            "This dataset has class folders and no boxes, so it cannot score a detector."
        )


def _categories(classes: Sequence[str], dataset: Dataset) -> np.ndarray:
    """(classes,) the dataset's category id for each class of the model; NaN where it has none."""
    _require_detection(dataset)
    ids = dict(zip(dataset.classes, dataset.category_ids, strict=True))
    if not any(name in ids for name in classes):
        raise UserError(
            f"The model and the dataset share no class name. The model has {list(classes[:5])}; "
            f"the dataset has {list(dataset.classes[:5])}."
        )
    return np.array([ids.get(name, np.nan) for name in classes], np.float64)
