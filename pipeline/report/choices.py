"""What each searched choice did to AP and latency.

A search changes several settings at once, so the effects are separated by a least-squares fit.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp, log
from statistics import mode
from typing import Any

from pipeline.search.effects import AdditiveModel
from scnet.config.run_config import shapes_network

TrialRow = Mapping[str, Any]  # a line of trials.json
Values = dict[str, str]  # each setting of a trial, as text
UNCHANGED = "as in the base run"


@dataclass(frozen=True)
class Effect:
    key: str
    usual: str
    value: str
    ap: float | None  # the difference; None if no trial with this choice was scored
    halfway: bool  # `ap` is from halfway, since no such trial trained to the end
    latency: float | None  # the ratio
    trials: int  # how many made this choice
    other_changes: int  # how many other choices the trials cannot tell apart from this one


def spell(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def effects(trials: Sequence[TrialRow]) -> list[Effect]:
    """The effect of every value that was tried, the greatest gain in AP first."""
    rows = list(zip(_values(trials), trials, strict=True))
    if not (timed := [(values, trial) for values, trial in rows if trial["latency_ms"]]):
        return []
    base = next((values for values, trial in rows if set(trial["settings"]) <= {"seed"}), None)
    usual = base or {key: mode(values[key] for values, _ in timed) for key in rows[0][0]}
    made = [(values.items() - usual.items(), trial) for values, trial in timed]
    scored = [(own, t["ap"]) for own, t in made if t["status"] == "complete"]
    halves = [(own, t["halfway_ap"]) for own, t in made if t.get("halfway_ap") is not None]
    logs = [({c for c in own if shapes_network(c[0])}, log(t["latency_ms"])) for own, t in made]
    final, half, time = (AdditiveModel(data or [(set(), 0)]) for data in (scored, halves, logs))
    found = []
    for change in {change for own, _ in made for change in own}:
        model, data = (final, scored) if change in final.effects else (half, halves)
        ap = model.effects.get(change)
        count = sum(change in own for own, _ in (made if ap is None else data))
        others = max(model.confounded.get(change, 0), time.confounded.get(change, 0))
        halfway, latency = ap is not None and model is half, exp(time.effects.get(change, 0))
        key, value = change
        found.append(Effect(key, usual[key], value, ap, halfway, latency, count, others))
    return sorted(found, key=lambda e: (e.ap is None, -(e.ap or 0), e.key, e.value))


def _values(trials: Sequence[TrialRow]) -> list[Values]:
    """A table's rows have no searched values, so their changes from the base run stand in."""
    stated = [trial.get("values") or trial["settings"] for trial in trials]
    for place, trial in enumerate(trials):  # another named model changes more than is searched
        if "model" in trial["settings"]:
            stated[place] = {**stated[place], "model": trial["settings"]["model"]}
    keys = sorted({key for values in stated for key in values} - {"seed"})
    return [{key: spell(values.get(key, UNCHANGED)) for key in keys} for values in stated]
