"""What each trial's changes did to AP and latency.

A trial is compared with the earlier trial that is most like it. Changes that were made together get
one figure, since nothing tells their effects apart.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

TrialRow = Mapping[str, Any]  # a line of trials.json
Values = dict[str, str]  # each setting of a trial, as text
UNCHANGED = "as in the base run"


class Change(NamedTuple):
    key: str
    before: str
    after: str


@dataclass(frozen=True)
class Comparison:
    trial: TrialRow
    against: str | None  # the earlier trial's name; None if there is none that was timed
    changes: list[Change]  # from that trial, or else from the base run
    ap: float | None = None  # the difference; None if they have no score in common
    halfway: bool = False  # `ap` is from halfway, since one of the two was stopped there
    latency: float | None = None  # the ratio


def spell(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def comparisons(trials: Sequence[TrialRow]) -> list[Comparison]:
    """One for each trial, in their order."""
    rows = list(zip(trials, _values(trials), strict=True))
    found = []
    for place, (trial, values) in enumerate(rows):
        options = [
            _compare(trial, other, _changes(theirs, values))
            for other, theirs in rows[:place]
            if other["latency_ms"]
        ]
        own = [Change(key, UNCHANGED, spell(value)) for key, value in trial["settings"].items()]
        nearest = min(
            options, key=lambda c: (c.ap is None, len(c.changes), c.halfway), default=None
        )
        found.append(nearest or Comparison(trial, None, own))
    return found


def _compare(trial: TrialRow, other: TrialRow, changes: list[Change]) -> Comparison:
    halfway = not trial["status"] == other["status"] == "complete"
    own, theirs = (row.get("halfway_ap" if halfway else "ap") for row in (trial, other))
    ap = None if own is None or theirs is None else own - theirs
    latency = trial["latency_ms"] / other["latency_ms"] if trial["latency_ms"] else None
    return Comparison(trial, other["name"], changes, ap, halfway and ap is not None, latency)


def _changes(before: Values, after: Values) -> list[Change]:
    return [Change(key, before[key], value) for key, value in after.items() if before[key] != value]


def _values(trials: Sequence[TrialRow]) -> list[Values]:
    """A table's rows have no searched values, and a trial may change more than is searched."""
    stated = [trial["settings"] | (trial.get("values") or {}) for trial in trials]
    keys = sorted({key for values in stated for key in values})
    return [{key: spell(values.get(key, UNCHANGED)) for key in keys} for values in stated]
