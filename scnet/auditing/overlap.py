"""How much xyxy boxes overlap."""

import numpy as np
from hotcoco.primitives import bbox_iou


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, B) intersection over union of (A, 4) and (B, 4) boxes."""
    return _overlap(first, second, crowd=False)


def inside(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, B) the share of each of the first boxes that lies in each of the second."""
    return _overlap(first, second, crowd=True)


def _overlap(first: np.ndarray, second: np.ndarray, *, crowd: bool) -> np.ndarray:
    a, b = (np.hstack([x[:, :2], x[:, 2:] - x[:, :2]], dtype=np.float64) for x in (first, second))
    return bbox_iou(a, b, [crowd] * len(b)).reshape(len(a), len(b))
