"""Non-maximum suppression within each class: hard, and Soft-NMS (Bodla et al., 2017)."""

import numpy as np

SIGMA = 0.5
MAX_CANDIDATES = 1000
MAX_DETECTIONS = 300

_BLOCK = 32  # rows of overlaps computed at once; the temporaries stay in the L2 cache


def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    *,
    method: str,
    iou: float,
    threshold: float,
    limit: int = MAX_DETECTIONS,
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
    live = scores.astype(np.float32)
    sides = np.ascontiguousarray(boxes.T, np.float32)
    areas = (sides[2] - sides[0]) * (sides[3] - sides[1]) + np.float32(1e-9)
    waiting = np.ones(len(live), np.float32)  # 0 once a box has its row of factors
    factors: dict[int, np.ndarray] = {}
    kept, final = [], []
    for _ in range(min(limit, len(live))):
        best = int(live.argmax())
        score = live.item(best)
        if score <= threshold:
            break
        if best not in factors:
            # A NumPy call costs more than a row's arithmetic, so the likely next winners go along.
            rows = (-live * waiting).argsort(kind="stable")[:_BLOCK]
            overlaps = _overlaps(sides, areas, labels, rows)
            factors.update(zip(rows.tolist(), _decay(overlaps, method, iou), strict=True))
            waiting[rows] = 0
        live *= factors[best]
        live[best] = 0
        kept.append(best)
        final.append(score)
    return np.array(kept, np.int64), np.array(final, np.float32)


def _overlaps(
    sides: np.ndarray, areas: np.ndarray, labels: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """(len(rows), K) IoU of some of the (4, K) boxes with all of them; 0 between classes."""
    chosen = sides[:, rows, None]
    extent = np.minimum(chosen[2:], sides[2:, None])
    extent -= np.maximum(chosen[:2], sides[:2, None])
    np.maximum(extent, 0, out=extent)
    shared, union = extent
    shared *= union
    shared *= labels[rows, None] == labels
    np.subtract(areas, shared, out=union)
    union += areas[rows, None]
    shared /= union
    return shared


def _decay(overlaps: np.ndarray, method: str, iou: float) -> np.ndarray:
    """What a kept box multiplies another's score by, from their IoU."""
    if method == "hard":
        return (overlaps <= iou).astype(np.float32)
    if method == "linear":
        return 1 - overlaps * (overlaps > iou)
    return np.exp(overlaps * overlaps * (-1 / SIGMA))
