"""Where a value falls on one of the report's SVG charts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

LEFT, RIGHT, TOP, BOTTOM = 52, 18, 14, 44  # margins
UNIT = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)


@dataclass(frozen=True)
class Axes:
    """Axes that run from their first tick to their last."""

    width: int
    height: int
    x_ticks: Sequence[float] = UNIT
    y_ticks: Sequence[float] = UNIT
    log_x: bool = False

    def x(self, value: float) -> float:
        scale = math.log if self.log_x else float
        along = _along(*map(scale, (value, self.x_ticks[0], self.x_ticks[-1])))
        return round(LEFT + along * (self.width - LEFT - RIGHT), 1)

    def y(self, value: float) -> float:
        rise = _along(value, self.y_ticks[0], self.y_ticks[-1]) * (self.height - TOP - BOTTOM)
        return round(self.height - BOTTOM - rise, 1)

    def line(self, xs: Iterable[float], ys: Iterable[float]) -> str:
        """The `points` of a polyline. It ends where the shorter of the two does."""
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in zip(xs, ys, strict=False))


def ticks(values: Sequence[float]) -> list[float]:
    """Round ticks around some values, none below zero, with room for the points' labels."""
    room = (max(values) - min(values)) / 20 or max(values) / 10 or 0.1
    locator = MaxNLocator(8, steps=[1, 2, 5, 10])
    found = locator.tick_values(max(min(values) - room, 0), max(values) + room)
    return [round(float(tick), 9) for tick in found]


def log_ticks(values: Sequence[float]) -> list[float]:
    """Ticks at 1, 2 and 5 times the powers of ten, around some positive values."""
    low, high = min(values) / 1.1, max(values) * 1.1
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    every = [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]
    first, last = max(t for t in every if t <= low), min(t for t in every if t >= high)
    return [tick for tick in every if first <= tick <= last]


def _along(value: float, first: float, last: float) -> float:
    return float((value - first) / (last - first))
