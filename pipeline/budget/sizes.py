"""Input sizes: ladders of them, and the largest that fits a limit."""

from collections.abc import Iterable, Sequence

import numpy as np

from scnet.model.spec import STRIDES

STEP = max(STRIDES)
SMALLEST = 2 * STEP


def rounded(size: float) -> int:
    return max(round(size / STEP) * STEP, SMALLEST)


def scaled(size: int, factors: Iterable[float]) -> tuple[int, ...]:
    """The distinct valid sizes nearest to these multiples of `size`, other than `size` itself."""
    return tuple(sorted({rounded(size * factor) for factor in factors} - {size}))


def largest_within(sizes: Sequence[int], costs: Sequence[float], limit: float) -> int | None:
    """Between the measured `sizes`, which ascend, cost is taken to be linear in the area."""
    between = np.arange(sizes[0], sizes[-1] + 1, STEP)
    expected = np.interp(between**2, np.square(sizes), np.maximum.accumulate(costs))
    return max(between[expected <= limit].tolist(), default=None)
