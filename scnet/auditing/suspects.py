"""Where labels and a judge's detections disagree, ranked by how far the judge can be trusted.

G counts an image's labelled boxes, and D its detections.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from scnet.auditing.overlap import inside, iou
from scnet.data.shards import ImageLabels
from scnet.inference.detections import Detections

type Kind = Literal["missing", "class", "box", "spurious"]
type Box = list[float]  # xyxy

_SAME = 0.5  # the IoU from which two boxes are of one object
_TOUCHING = 0.25
_TIGHT, _LOOSE = 0.75, 0.55  # a box's doubt rises from none to full between these IoUs
_FOUND = 0.2  # the score from which a judge has found an object
_PEERS = 60  # like labels of one class, which show how well a judge usually does on such objects
_HIDDEN = 0.4  # the share of its doubt that a box loses if others cover all of it
_MISTAKES = 0.02  # the share of labels that are taken to have each kind of mistake
_AS_FIRM = 0.8  # of a verdict's margin over the next class
_AS_FAR = 0.05  # in IoU
_LEAST_SCORE = 0.3


class Judged(NamedTuple):
    file_name: str
    objects: ImageLabels
    found: Detections  # by a judge that did not train on the image


class Suspect(NamedTuple):
    file_name: str
    kind: Kind
    box: Box  # the labelled one, or the judge's if it is missing
    score: float
    label: str | None
    suggested_label: str | None
    suggested_box: Box | None


class ClassRecord(NamedTuple):
    name: str
    boxes: int
    found: int  # of them, by a judge


class _Image:
    """One image's labels beside its detections. Crowds are not audited, and hide what they hold."""

    def __init__(self, judged: Judged) -> None:
        self.name, (boxes, labels, crowd), found = judged
        self.boxes, self.labels, self.found = boxes[~crowd], labels[~crowd], found
        self.overlap = iou(self.boxes, found.boxes)  # (G, D)
        self.same_class = self.labels[:, None] == found.labels  # (G, D)
        self.in_crowd = inside(found.boxes, boxes[crowd]).max(axis=1, initial=0) > _SAME  # (D,)
        # A detection speaks only of the label that it fits best, or nearly so.
        own = self.overlap >= np.maximum(self.overlap.max(axis=0, initial=0) - 0.05, _TOUCHING)
        self.near = (own & self.same_class) * found.scores  # (G, D)
        matches = self.same_class & (self.overlap >= _SAME)
        self.support = (matches * found.scores).max(axis=1, initial=0)  # (G,)
        self.confirmed = (self.same_class & (self.overlap >= _TOUCHING)).any(axis=0)  # (D,)
        self.votes = (self.overlap >= _SAME) * found.scores  # (G, D)
        # (G,) how strongly the judge sees anything of about this shape here, of whatever class
        self.presence = (self.overlap**4 * found.scores).max(axis=1, initial=0)


def rank(
    judged: Sequence[Judged], classes: Sequence[str]
) -> tuple[list[Suspect], list[ClassRecord]]:
    """The suspects, most suspect first, and how many of each class's boxes the judges find."""
    images = [*map(_Image, judged)]
    trust = _Trust(images, len(classes))
    suspects: list[Suspect] = []
    doubts = zip(_absence(images), _confusion(images, len(classes)), _misfit(images), strict=True)
    for image, doubt in zip(images, doubts, strict=True):
        suspects += _wrong_labels(image, *doubt, classes)
        suspects += _missing_labels(image, trust(image.found), classes)
    labels = np.concatenate([image.labels for image in images])
    found = np.concatenate([image.support for image in images]) >= _FOUND
    counts = (np.bincount(own, minlength=len(classes)).tolist() for own in (labels, labels[found]))
    records = [ClassRecord(*row) for row in zip(classes, *counts, strict=True) if row[1]]
    return sorted(suspects, key=lambda suspect: -suspect.score), records


class _Trust:
    """For each class, the share of the detections at each score that the labels bear out."""

    def __init__(self, images: Sequence[_Image], classes: int) -> None:
        scores = np.concatenate([image.found.scores for image in images])
        labels = np.concatenate([image.found.labels for image in images])
        confirmed = np.concatenate([image.confirmed | image.in_crowd for image in images])
        self._curves = [
            self._fit(scores[labels == c], confirmed[labels == c]) for c in range(classes)
        ]

    @staticmethod
    def _fit(scores: np.ndarray, confirmed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(scores):
            return np.zeros(1), np.zeros(1)
        order = scores.argsort()
        fit = isotonic_regression(confirmed[order].astype(np.float64))
        middles = np.add.reduceat(scores[order], fit.blocks[:-1]) / fit.weights
        # Laplace's rule, so that a few lucky detections earn little trust.
        shares = (fit.x[fit.blocks[:-1]] * fit.weights + middles) / (fit.weights + 2)
        return middles, np.maximum.accumulate(shares)

    def __call__(self, found: Detections) -> np.ndarray:
        """(D,) the chance that each detection is right."""
        sure = np.zeros(len(found))
        for label in np.unique(found.labels):
            own = found.labels == label
            sure[own] = np.interp(found.scores[own], *self._curves[label])
        return sure


def _absence(images: Sequence[_Image]) -> list[np.ndarray]:
    """(G,) for each image: how much less the judge sees at each label than at its peers."""
    labels = np.concatenate([image.labels for image in images])
    boxes = np.concatenate([image.boxes for image in images])
    presence = np.concatenate([image.presence for image in images])
    areas, absence = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), np.zeros(len(labels))
    for label in np.unique(labels):
        for peers in _peer_groups(labels == label, areas):
            usual = np.quantile(presence[peers], 0.15)
            absence[peers] = (
                (usual - presence[peers]) / (usual + 3 * presence[peers] + 0.01)
            ).clip(0)
    return [*map(_excused, _by_image(absence, images), images, strict=True)]


def _excused(absence: np.ndarray, image: _Image) -> np.ndarray:
    """Less doubt where other objects hide this one, or where the judge overlooks those too."""
    hidden = (inside(image.boxes, image.boxes) * (1 - np.eye(len(absence)))).sum(axis=1).clip(0, 1)
    overlooked = (absence.sum() - absence) / (len(absence) + 1)
    return absence * (1 - _HIDDEN * hidden) * (1 - overlooked) ** 2


def _confusion(images: Sequence[_Image], classes: int) -> list[np.ndarray]:
    """(G,) for each image: the doubt in each label that the judge gives another class.

    It is low where many boxes of the label's class get that verdict as firmly, since then the
    judge cannot tell the two apart.
    """
    labels = np.concatenate([image.labels for image in images])
    support = np.concatenate([image.support for image in images])
    verdicts, best, second = map(np.concatenate, zip(*map(_verdicts, images), strict=True))
    margins, doubt = best - second, np.zeros(len(labels))
    chance = _MISTAKES / max(classes - 1, 1)
    for verdict in np.unique(verdicts[best > 0]):
        peers = np.flatnonzero((verdicts == verdict) & (best > 0))
        for label in np.setdiff1d(labels[peers], [verdict]):
            own = peers[labels[peers] == label]
            alike, everyone = (
                len(group) - np.sort(margins[group]).searchsorted(_AS_FIRM * margins[own])
                for group in (own, peers)
            )
            rarity = chance / (chance + (alike - 0.5) / everyone)
            doubt[own] = np.cbrt(rarity * np.sqrt(best[own]) * best[own] / (best + support)[own])
    return _by_image(doubt, images)


def _verdicts(image: _Image) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(G,) the judge's class for each label, its score, and the best score of another class."""
    votes, labels = np.pad(image.votes, ((0, 0), (0, 1))), np.append(image.found.labels, -1)
    verdicts = labels[votes.argmax(axis=1)]
    return verdicts, votes.max(axis=1), (votes * (labels != verdicts[:, None])).max(axis=1)


def _misfit(images: Sequence[_Image]) -> list[np.ndarray]:
    """(G,) for each image: the doubt in each label whose edges the judge draws elsewhere.

    It is low where the judge is often as far off at such a score, since then it cannot place edges.
    """
    labels = np.concatenate([image.labels for image in images])
    scores, overlaps, clear = map(np.concatenate, zip(*map(_fits, images), strict=True))
    looseness, doubt = ((_TIGHT - overlaps) / (_TIGHT - _LOOSE)).clip(0, 1), np.zeros(len(labels))
    for label in np.unique(labels):
        for peers in _peer_groups((labels == label) & (scores > 0), scores):
            alike = np.sort(overlaps[peers]).searchsorted(overlaps[peers] + _AS_FAR)
            doubt[peers] = _MISTAKES / (_MISTAKES + (alike - 0.5) / len(peers))
    return _by_image(np.sqrt(doubt * np.sqrt(scores)) * looseness * clear, images)


def _fits(image: _Image) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(G,) the score and IoU of each label's best detection, and how clearly that is its verdict.

    It is unclear if another detection fits the label, or if this one takes in another label too.
    """
    near, overlap = (np.pad(table, ((0, 0), (0, 1))) for table in (image.near, image.overlap))
    best, scores = near.argmax(axis=1), near.max(axis=1)
    tight = (near * (overlap >= _TIGHT)).max(axis=1)
    shared = (overlap[:, best] * (1 - np.eye(len(best)))).max(axis=0, initial=0)
    clear = (1 - tight / scores.clip(1e-9)) * (1 - shared)
    return scores, overlap[np.arange(len(best)), best], clear


def _peer_groups(chosen: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """The indices of the `chosen` labels, in groups of like `values`."""
    own = np.flatnonzero(chosen)
    return np.array_split(own[values[own].argsort()], max(len(own) // _PEERS, 1))


def _by_image(values: np.ndarray, images: Sequence[_Image]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(image.labels) for image in images])[:-1])


def _wrong_labels(
    image: _Image,
    absence: np.ndarray,
    confusion: np.ndarray,
    misfit: np.ndarray,
    classes: Sequence[str],
) -> Iterator[Suspect]:
    """At most one suspect for each label: the likeliest of its three possible mistakes."""
    found, scores = image.found, np.maximum.reduce([absence, confusion, misfit])
    for index in np.flatnonzero(scores >= _LEAST_SCORE):
        box, label = _rounded(image.boxes[index]), classes[image.labels[index]]
        score = round(scores[index].item(), 4)
        kind: Kind
        if confusion[index] == scores[index]:
            kind, rival = "class", image.votes[index].argmax()
        elif misfit[index] >= _LEAST_SCORE:  # a very loose box looks spurious too
            kind, rival = "box", image.near[index].argmax()
        else:
            yield Suspect(image.name, "spurious", box, score, label, None, None)
            continue
        suggested = classes[found.labels[rival]], _rounded(found.boxes[rival])
        yield Suspect(image.name, kind, box, score, label, *suggested)


def _missing_labels(image: _Image, sure: np.ndarray, classes: Sequence[str]) -> Iterator[Suspect]:
    found = image.found
    labelled = np.maximum(
        image.overlap.max(axis=0, initial=0),
        (inside(found.boxes, image.boxes) * image.same_class.T).max(axis=1, initial=0),  # a part
    )
    scores = sure**2 * np.sqrt(found.scores) * (1 - labelled) * ~(image.confirmed | image.in_crowd)
    taken: list[int] = []
    for index in np.argsort(-scores)[: np.count_nonzero(scores >= _LEAST_SCORE)].tolist():
        if iou(found.boxes[[index]], found.boxes[taken]).max(initial=0) < _TOUCHING:
            taken.append(index)
            box, label = _rounded(found.boxes[index]), classes[found.labels[index]]
            score = round(scores[index].item(), 4)
            yield Suspect(image.name, "missing", box, score, None, label, box)


def _rounded(box: np.ndarray) -> Box:
    return [round(value, 2) for value in box.tolist()]
