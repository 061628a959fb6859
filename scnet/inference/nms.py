"""Non-maximum suppression within each class: hard, and Soft-NMS (Bodla et al., 2017)."""

import math

import cv2
import numpy as np

SIGMA = 0.5

_POOL = 80  # candidates that a round of Soft-NMS chooses from


def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    *,
    method: str,
    iou: float,
    threshold: float,
    limit: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Takes the best box, lowers the scores of the boxes of its class that it overlaps, repeats.

    A score is multiplied by 0 (`hard`) or by 1 - IoU (`linear`) where IoU exceeds `iou`, or by
    exp(-IoU² / SIGMA) everywhere (`gaussian`).

    Args:
        boxes: (K, 4) xyxy.
        scores: (K,).
        labels: (K,).

    Returns:
        The indices of at most `limit` boxes whose final score exceeds `threshold`, best first,
        and those scores.
    """
    scores = scores.astype(np.float32)
    if not len(scores):
        return np.zeros(0, np.int64), scores
    if method == "hard":
        rectangles = boxes.astype(np.float64)
        rectangles[:, 2:] -= boxes[:, :2]
        rectangles[:, 0] += labels * float(boxes.max() - boxes.min() + 1)  # separates classes
        # OpenCV reads a list's rows quicker than an array's.
        chosen = cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), threshold, iou)
        kept = np.array(chosen[:limit], np.int64)
        return kept, scores.take(kept)
    with np.errstate():
        # NumPy's default buffer hides from `clip` that its bounds are constant along a row, which
        # makes it eight times slower. Leaving `errstate` restores the size.
        np.setbufsize(256)
        return _soft(_Decay(boxes, labels, method, iou), scores, threshold, limit)


class _Decay:
    """The factors by which a kept box lowers the scores of the others."""

    def __init__(self, boxes: np.ndarray, labels: np.ndarray, method: str, iou: float) -> None:
        self.method, self.iou = method, iou
        self.table = np.empty((6, len(boxes)), np.float32)  # x1, y1, x2, y2, area, label
        self.table[:4] = boxes.T
        self.table[4] = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]) + 1e-9
        self.table[5] = labels
        self.mixed = bool((labels != labels[0]).any())
        self.scratch = np.empty(3 * _POOL * len(boxes), np.float32)  # reused, for speed

    def pairs(self, among: np.ndarray) -> np.ndarray:
        """(M, M) factors between M of the boxes. A box's factor on itself is 0."""
        overlaps = self._overlaps(among, self.table.take(among, axis=1))
        if self.method == "gaussian":
            factors = np.exp(overlaps * overlaps * (-1 / SIGMA))
        else:
            factors = self._linear(overlaps)
        factors.flat[:: len(among) + 1] = 0
        return factors

    def product(self, kept: np.ndarray) -> np.ndarray:
        """(K,) factors for all the boxes, after keeping every one of `kept`."""
        overlaps = self._overlaps(kept, self.table)
        if self.method == "gaussian":
            factors = np.exp(np.einsum("ij,ij->j", overlaps, overlaps) * (-1 / SIGMA))
        else:
            factors = self._linear(overlaps).prod(axis=0)
        factors[kept] = 0
        return factors

    def _linear(self, overlaps: np.ndarray) -> np.ndarray:
        cv2.threshold(overlaps, self.iou, 0, cv2.THRESH_TOZERO, dst=overlaps)
        return np.subtract(1, overlaps, out=overlaps)

    def _overlaps(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """IoU of some boxes with the `columns` of the table, and 0 between classes."""
        own = self.table[:, rows, None]
        shape = (3, len(rows), columns.shape[1])
        shared, height, spare = self.scratch[: math.prod(shape)].reshape(shape)
        for axis, extent in enumerate((shared, height)):
            columns[axis + 2].clip(own[axis], own[axis + 2], out=extent)
            extent -= columns[axis].clip(own[axis], own[axis + 2], out=spare)
        shared *= height
        union = np.subtract(columns[4], shared, out=spare)
        union += own[4]
        shared /= union
        if self.mixed:
            np.copyto(spare, own[5] == columns[5])
            shared *= spare
        return shared


def _soft(
    decay: _Decay, live: np.ndarray, threshold: float, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Soft-NMS in rounds, with the result of taking one box at a time.

    A round works on a pool of the highest scores. Scores only fall, so the pool's best box is the
    best of all while it beats the highest score outside the pool. When it no longer does, all the
    scores outside are updated in one step and a new pool is chosen.
    """
    kept: list[int] = []
    final: list[float] = []
    while True:
        order = (-live).argpartition(min(_POOL, len(live) - 1))
        pool, outsider = order[:_POOL], live.item(order[_POOL]) if len(live) > _POOL else 0.0
        scores, factors, winners = live[pool], decay.pairs(pool), []
        for _ in range(limit - len(kept)):
            best = scores.argmax()
            score = scores.item(best)
            if score < outsider or score <= threshold:
                break
            scores *= factors[best]
            winners.append(best)
            final.append(score)
        kept += pool[winners].tolist()
        if len(kept) == limit or outsider <= threshold:
            return np.array(kept, np.int64), np.array(final, np.float32)
        live *= decay.product(pool[winners])
