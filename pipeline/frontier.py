"""The accuracy/latency frontier."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

# The share of a latency budget that a champion leaves free, since two timings of one file differ.
HEADROOM = 0.1

# A point is any mapping with "ap" and "latency_ms": a trial of the search, or a released model.


def pareto[P: Mapping[str, Any]](points: Iterable[P]) -> list[P]:
    """The points that no other matches or beats on both figures, fastest first."""
    frontier: list[P] = []
    for point in sorted(points, key=lambda point: (point["latency_ms"], -point["ap"])):
        if not frontier or point["ap"] > frontier[-1]["ap"]:
            frontier.append(point)
    return frontier


def hypervolume[P: Mapping[str, Any]](points: Iterable[P], slowest_ms: float) -> float:
    """The area under the frontier up to `slowest_ms`, in AP times doublings of latency."""
    frontier = pareto(point for point in points if point["latency_ms"] < slowest_ms)
    ends = [*(point["latency_ms"] for point in frontier), slowest_ms][1:]
    steps = zip(frontier, ends, strict=True)
    return sum(point["ap"] * math.log2(end / point["latency_ms"]) for point, end in steps)


def fits(latency_ms: float, budget_ms: float | None) -> bool:
    return budget_ms is None or latency_ms <= budget_ms


def latency_limit(points: Iterable[Mapping[str, Any]], budget_ms: float | None) -> float | None:
    """The budget less its headroom, or the whole budget if none of the points is that fast."""
    if budget_ms is None:
        return None
    safe_ms = (1 - HEADROOM) * budget_ms
    return safe_ms if any(point["latency_ms"] <= safe_ms for point in points) else budget_ms


def best_within[P: Mapping[str, Any]](points: Iterable[P], budget_ms: float | None) -> P | None:
    """The most accurate point that fits the budget, or None if none does."""
    fitting = pareto(point for point in points if fits(point["latency_ms"], budget_ms))
    return fitting[-1] if fitting else None
