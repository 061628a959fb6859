"""The accuracy/latency frontier."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

# Any mapping with "ap" and "latency_ms": a trial of the search, or a released model.
Point = TypeVar("Point", bound=Mapping[str, Any])


def pareto(points: Iterable[Point]) -> list[Point]:
    """The points that no other matches or beats on both figures, fastest first."""
    frontier: list[Point] = []
    for point in sorted(points, key=lambda point: (point["latency_ms"], -point["ap"])):
        if not frontier or point["ap"] > frontier[-1]["ap"]:
            frontier.append(point)
    return frontier


def fits(latency_ms: float, budget_ms: float | None) -> bool:
    return budget_ms is None or latency_ms <= budget_ms


def best_within(points: Iterable[Point], budget_ms: float | None) -> Point | None:
    """The most accurate point that fits the budget, or None if none does."""
    fitting = pareto(point for point in points if fits(point["latency_ms"], budget_ms))
    return fitting[-1] if fitting else None
