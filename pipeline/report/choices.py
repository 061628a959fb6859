"""What each searched choice did to AP and latency.

A search changes several settings at once, so the mean of the trials that made a choice says little.
Each such trial is instead set against the trials most like it that kept the usual value.
"""

import json
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, mean
from typing import Any

from scnet.config.run_config import shapes_network

TrialRow = Mapping[str, Any]  # a line of trials.json
Values = dict[str, str]  # each setting of a trial, as text
UNCHANGED = "as in the base run"


@dataclass(frozen=True)
class Effect:
    key: str
    usual: str
    value: str
    ap: float | None  # the difference; None if no pair was scored
    halfway: bool  # `ap` is from halfway, since no pair trained to the end
    latency: float | None  # the ratio
    trials: int  # how many made this choice and were compared
    other_changes: int  # the most settings by which a compared pair also differs


def spell(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def effects(trials: Sequence[TrialRow]) -> list[Effect]:
    """The effect of every value that was tried, the greatest gain in AP first."""
    rows = list(zip(_values(trials), trials, strict=True))
    scored = [(values, t["ap"]) for values, t in rows if t["status"] == "complete"]
    halves = [(values, t["halfway_ap"]) for values, t in rows if t.get("halfway_ap") is not None]
    timed = [(values, t["latency_ms"]) for values, t in rows if t["latency_ms"]]
    base = next((values for values, trial in rows if set(trial["settings"]) <= {"seed"}), None)
    found = []
    for key in rows[0][0] if rows else ():
        tried = Counter(values[key] for values, _ in timed)
        for value in tried:
            usual = base[key] if base else tried.most_common(1)[0][0]
            final = _pairs(scored, key, value, usual, operator.sub)
            gains = final or _pairs(halves, key, value, usual, operator.sub)
            ratios = _pairs(timed, key, value, usual, operator.truediv)
            if value != usual and ratios:
                ap = mean(gain for gain, _ in gains) if gains else None
                latency = geometric_mean(r for r, _ in ratios) if shapes_network(key) else 1.0
                others = max(count for _, count in gains + ratios)
                halfway, count = bool(gains) and not final, len(gains or ratios)
                found.append(Effect(key, usual, value, ap, halfway, latency, count, others))
    return sorted(found, key=lambda e: (e.ap is None, -(e.ap or 0), e.other_changes, e.key))


def _values(trials: Sequence[TrialRow]) -> list[Values]:
    """A table's rows have no searched values, so their changes from the base run stand in."""
    stated = [trial.get("values") or trial["settings"] for trial in trials]
    for place, trial in enumerate(trials):  # another named model changes more than is searched
        if "model" in trial["settings"]:
            stated[place] = {**stated[place], "model": trial["settings"]["model"]}
    keys = sorted({key for values in stated for key in values} - {"seed"})
    return [{key: spell(values.get(key, UNCHANGED)) for key in keys} for values in stated]


def _pairs(
    rows: Sequence[tuple[Values, float]],
    key: str,
    value: str,
    usual: str,
    contrast: Callable[[float, float], float],
) -> list[tuple[float, int]]:
    """(contrast, other differing settings) of the closest pairs that differ in this choice."""
    pairs = []
    for values, figure in (row for row in rows if row[0][key] == value):
        others = [
            (sum(values[name] != other[name] for name in values) - 1, other_figure)
            for other, other_figure in rows
            if other[key] == usual
        ]
        if others:
            distance = min(others)[0]
            nearest = mean(other_figure for apart, other_figure in others if apart == distance)
            pairs.append((contrast(figure, nearest), distance))
    closest = min((distance for _, distance in pairs), default=0)
    return [pair for pair in pairs if pair[1] == closest]
