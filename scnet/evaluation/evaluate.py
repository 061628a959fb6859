"""Run a detector over a split of a dataset and score it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scnet.data.held_out import held_out
from scnet.errors import UserError
from scnet.evaluation.coco import UNDEFINED, Scored, Truth, match, read_truth
from scnet.evaluation.limits import most_objects, scoring_limit
from scnet.evaluation.text import class_table, summary_table
from scnet.evaluation.verdicts import ClassFigures, Verdicts
from scnet.files import read_json
from scnet.inference.detections import check_threshold

if TYPE_CHECKING:
    from scnet.data.shards import Dataset
    from scnet.inference.detector import Detector

SCORE_FLOOR = 0.001  # AP needs the whole precision-recall curve, so scoring keeps weak boxes.
FALLBACK_THRESHOLD = 0.25  # for a detector that finds nothing, where every threshold has F1 0
THRESHOLDS = np.linspace(0, 1, 101)  # also the recalls of a precision-recall curve
_BATCH = 16
_RATES = ("precision", "recall", "F1")


@dataclass(frozen=True)
class Evaluation:
    """COCO's metrics, and precision and recall at a threshold. Printed, it is a table."""

    metrics: dict[str, float]
    threshold: float  # the one with the best F1, unless another was asked for
    class_ap: dict[str, float]  # only classes with objects in the split
    curves: dict[str, np.ndarray] = field(repr=False)  # (101,) precision at IoU 0.5, by recall
    names: tuple[str, ...] = field(repr=False)  # of every class of the dataset
    verdicts: Verdicts = field(repr=False)

    @property
    def mean_curve(self) -> np.ndarray:
        return np.mean(list(self.curves.values()), axis=0)

    @property
    def classes(self) -> dict[str, ClassFigures]:
        """The figures of each class that has objects in the split."""
        rates, objects = self.verdicts.by_class(self.threshold), self.verdicts.objects.tolist()
        return {
            name: ClassFigures(count, self.class_ap[name], float(self.curves[name].mean()), **own)
            for name, count, own in zip(self.names, objects, rates, strict=True)
            if count
        }

    def at(self, threshold: float) -> Evaluation:
        """The same detections, with precision, recall and F1 at another threshold."""
        check_threshold(threshold)
        metrics = self.metrics | self.verdicts.overall(threshold)
        return replace(self, metrics=metrics, threshold=threshold)

    def figures(self) -> dict[str, Any]:
        """All of it as JSON."""
        classes = {
            name: asdict(own) | {"too_few": own.too_few} for name, own in self.classes.items()
        }
        return {
            **self.metrics,
            "threshold": self.threshold,
            "class_ap": self.class_ap,
            "classes": classes,
        }

    def __str__(self) -> str:
        absent = [name for name in self.names if name not in self.class_ap]
        rates = ", ".join(f"{name} {self.metrics[name.lower()]:.3f}" for name in _RATES)
        return "\n\n".join([
            class_table(self.classes, absent),
            summary_table(self.metrics),
            f"At threshold {self.threshold:.3f}: {rates}",
        ])  # fmt: skip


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
    verdicts = scored.judged()
    threshold, at_threshold = best_f1(verdicts.scores, verdicts.right, scored.truth.objects)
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
        names=scored.truth.names,
        verdicts=verdicts,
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
