"""A close look at one released model on the validation split."""

import base64
import io
from collections import Counter
from dataclasses import dataclass

import numpy as np
from PIL import Image

from scnet.data.letterbox import fitted, resize, size_of
from scnet.data.shards import Dataset, Split
from scnet.evaluation.bootstrap import AREAS, Interval, interval, resample
from scnet.evaluation.coco import UNDEFINED, match
from scnet.evaluation.evaluate import THRESHOLDS, Evaluation, describe, labelled_truth, sweep
from scnet.evaluation.mistakes import (
    Matrix,
    Outcome,
    Pairs,
    confusions,
    matrix,
    review,
    worst_images,
)

GALLERY_IMAGES = 9
GALLERY_SIDE = 560


@dataclass(frozen=True)
class Exhibit:
    """An image of the gallery. Its outcomes are in the pixels of `size`."""

    file_name: str
    data_uri: str
    size: tuple[int, int]
    outcomes: list[Outcome]

    @property
    def counts(self) -> Counter[str]:
        return Counter(outcome.kind for outcome in self.outcomes)

    @property
    def commonest(self) -> list[tuple[tuple[str, int | None, int | None], int]]:
        """The most frequent (kind, actual, predicted) of its mistakes, each with its count."""
        wrong = ((o.kind, o.actual, o.predicted) for o in self.outcomes if o.kind != "right")
        return list(Counter(wrong).most_common(3))


@dataclass(frozen=True)
class Analysis:
    evaluation: Evaluation
    objects: dict[str, int]  # by class
    intervals: dict[str, Interval]  # of the AP of each class that has enough objects to judge
    area_intervals: dict[str, Interval]  # of AP, for each size of object that the split has
    sweep: dict[str, np.ndarray]  # precision, recall and F1 at each of THRESHOLDS that keeps a box
    pairs: Pairs
    matrix: Matrix
    gallery: list[Exhibit]


def analyse(dataset: Dataset, detections: np.ndarray, threshold: float) -> Analysis:
    """`detections` are the (K, 7) rows of `detect_split`; mistakes are counted at `threshold`."""
    images, scored = dataset.split("val"), match(labelled_truth(dataset, "val"), detections)
    outcomes = review(dataset, "val", detections, threshold)
    pairs = confusions(outcomes)
    objects = np.bincount(images.labels[~images.crowd], minlength=len(dataset.classes))
    evaluation = describe(scored)
    by_class = evaluation.classes
    return Analysis(
        evaluation=evaluation,
        objects=dict(zip(dataset.classes, objects.tolist(), strict=True)),
        intervals={
            name: interval(ap)
            for name, ap in resample(scored).class_ap.items()
            if not by_class[name].too_few
        },
        area_intervals={
            area: resample(scored, area=area).intervals()["ap"]
            for area in AREAS[1:]
            if evaluation.metrics[f"ap_{area}"] != UNDEFINED
        },
        sweep=sweep(*scored.verdicts(), scored.truth.objects, THRESHOLDS),
        pairs=pairs,
        matrix=matrix(pairs, dataset.classes),
        gallery=[_exhibit(images, i, outcomes[i]) for i in worst_images(outcomes, GALLERY_IMAGES)],
    )


def _exhibit(images: Split, index: int, outcomes: list[Outcome]) -> Exhibit:
    pixels, encoded = images.image(index, GALLERY_SIDE), io.BytesIO()
    if max(size_of(pixels)) > GALLERY_SIDE:
        pixels = resize(pixels, fitted(size_of(pixels), GALLERY_SIDE))
    Image.fromarray(pixels).save(encoded, "JPEG", quality=78)
    width, height = images.sizes[index].tolist()
    return Exhibit(
        file_name=images.file_name(index),
        data_uri="data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode(),
        size=(width, height),
        outcomes=sorted(outcomes, key=lambda outcome: outcome.kind != "right"),
    )
