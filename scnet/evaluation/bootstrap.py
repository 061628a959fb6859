"""How far AP would move on another sample of images: a bootstrap over the scored images.

Boxes are matched once. A resample only changes how often each image counts, so its AP follows from
weighted sums. R resamples, D detections of one class, T of them right, 10 IoU thresholds.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np

from scnet.evaluation.coco import Scored

RESAMPLES = 1000
CONFIDENCE = 0.95
AREAS = ("all", "small", "medium", "large")  # COCO's ranges of an object's size, in its order

_RECALLS = np.linspace(0, 1, 101)
_MOST_CELLS = 4_000_000  # of one (R, D) array

Interval = tuple[float, float]


@dataclass(frozen=True)
class Resampled:
    """Figures on the images as they are, then on each resample. With no object to score, NaN."""

    images: tuple[str, ...]  # models that were scored on the same ones have the same resamples
    metrics: dict[str, np.ndarray]  # ap, ap50 and ap75
    class_ap: dict[str, np.ndarray]  # only classes with objects

    def intervals(self) -> dict[str, Interval]:
        return {name: interval(values) for name, values in self.metrics.items()}

    def gain_over(self, other: Resampled) -> Interval | None:
        """The interval of the difference in AP, or None if the two saw different images.

        Hard images are hard for both, so this is narrower than either model's own interval.
        """
        if self.images != other.images:
            return None
        return interval(self.metrics["ap"] - other.metrics["ap"], least=-1)


def interval(values: np.ndarray, least: float = 0) -> Interval:
    """The basic bootstrap interval of the figure `values[0]`, from its resamples `values[1:]`.

    AP is too high on a small sample, and resampling raises it again. So the resamples' own
    percentiles would overclaim, and they are reflected about the figure.
    """
    figure, tail = float(values[0]), (1 - CONFIDENCE) / 2
    low, high = (2 * figure - np.nanquantile(values[1:], [1 - tail, tail])).clip(least, 1).tolist()
    return min(low, figure), max(high, figure)


def resample(scored: Scored, counts: np.ndarray | None = None, *, area: str = "all") -> Resampled:
    """COCO's AP on resamples of the images, which are drawn with replacement from a fixed seed.

    `counts` (R, images) replaces that draw: it says how often each resample holds each image.
    Only objects of the size `area` count, and there must be some.
    """
    truth = scored.truth
    if counts is None:
        size = len(truth.images)
        counts = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    weights = np.vstack([np.ones(len(truth.images)), counts]).astype(np.float32)
    tables = {
        truth.names[category]: _class_ap(records, weights)
        for category, records in sorted(_matches(scored, area).items())
        if not all(all(record["gtIgnore"]) for record in records)
    }
    by_class = np.stack(list(tables.values()))  # (classes, R, 10)
    with np.errstate(invalid="ignore"):
        by_iou = np.nansum(by_class, axis=0) / np.isfinite(by_class).sum(axis=0)
    metrics = {"ap": by_iou.mean(axis=1), "ap50": by_iou[:, 0], "ap75": by_iou[:, 5]}
    class_ap = {name: table.mean(axis=1) for name, table in tables.items()}
    return Resampled(tuple(truth.images), metrics, class_ap)


def _matches(scored: Scored, area: str) -> dict[int, list[dict[str, Any]]]:
    """By class, COCO's record of each image's matches."""
    # A matcher of its own, since the records of the three other ranges of size are large.
    matcher = hotcoco.COCOeval(scored.matcher.coco_gt, scored.matcher.coco_dt, "bbox")
    matcher.params.max_dets = [scored.truth.limit]
    matcher.params.area_rng = [matcher.params.area_rng[AREAS.index(area)]]
    matcher.evaluate()
    records = defaultdict(list)
    for record in filter(None, matcher.eval_imgs):
        records[record["category_id"]].append(record)
    return records


def _class_ap(records: Sequence[dict[str, Any]], weights: np.ndarray) -> np.ndarray:
    """(R, 10) AP of one class."""
    records = sorted(records, key=lambda record: record["image_id"])  # as COCO breaks ties
    images = np.array([record["image_id"] for record in records])
    objects = weights[:, images] @ [record["gtIgnore"].count(False) for record in records]
    order = np.argsort([-s for record in records for s in record["dtScores"]], kind="stable")
    image_of = images.repeat([len(record["dtScores"]) for record in records])[order]
    matched, ignored = (
        np.hstack([np.array(record[key], bool).reshape(10, -1) for record in records])[:, order]
        for key in ("dtMatched", "dtIgnore")
    )
    table = np.full((len(weights), 10), np.nan)
    usable, step = np.flatnonzero(objects), max(1, _MOST_CELLS // max(len(order), 1))
    for start in range(0, len(usable), step):
        rows = usable[start : start + step]
        table[rows] = _weighted_ap(weights[rows][:, image_of], matched, ignored, objects[rows])
    return table


def _weighted_ap(
    weights: np.ndarray, matched: np.ndarray, ignored: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """(R, 10) from weights (R, D) and flags (10, D) of detections, best first, and objects (R,)."""
    table, found = np.zeros((len(weights), 10)), weights.cumsum(axis=1)
    for iou, (is_matched, is_ignored) in enumerate(zip(matched, ignored, strict=True)):
        # Precision peaks at a right box, so only those places matter.
        right, skipped = np.flatnonzero(is_matched & ~is_ignored), np.flatnonzero(is_ignored)
        hits = weights[:, right].cumsum(axis=1)  # (R, T)
        on_crowds = np.pad(weights[:, skipped].cumsum(axis=1), ((0, 0), (1, 0)))
        counted = found[:, right] - on_crowds[:, skipped.searchsorted(right)]
        precision = hits / np.maximum(counted, 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        reached = _RECALLS.searchsorted(hits / objects[:, None], side="right")
        table[:, iou] = (envelope * np.diff(reached, prepend=0)).sum(axis=1) / len(_RECALLS)
    return table
