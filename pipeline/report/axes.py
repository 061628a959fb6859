"""Where a value falls on one of the report's SVG charts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

LEFT, RIGHT, TOP, BOTTOM = 52, 18, 14, 44  # margins
UNIT = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)


@dataclass(frozen=True)
class Axes:
    """Linear axes that run from their first tick to their last."""

    width: int
    height: int
    x_ticks: Sequence[float] = UNIT
    y_ticks: Sequence[float] = UNIT

    def x(self, value: float) -> float:
        return round(LEFT + _along(value, self.x_ticks) * (self.width - LEFT - RIGHT), 1)

    def y(self, value: float) -> float:
        rise = _along(value, self.y_ticks) * (self.height - TOP - BOTTOM)
        return round(self.height - BOTTOM - rise, 1)

    def line(self, xs: Iterable[float], ys: Iterable[float]) -> str:
        """The `points` of a polyline. It ends where the shorter of the two does."""
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in zip(xs, ys, strict=False))


def ticks(values: Sequence[float]) -> list[float]:
    """Round ticks around some values, none below zero, with room for the points' labels."""
    room = (max(values) - min(values)) / 10 or max(values) / 10 or 0.1
    locator = MaxNLocator(8, steps=[1, 2, 5, 10])
    found = locator.tick_values(max(min(values) - room, 0), max(values) + room)
    return [round(float(tick), 9) for tick in found]


def _along(value: float, ticks: Sequence[float]) -> float:
    return float((value - ticks[0]) / (ticks[-1] - ticks[0]))
