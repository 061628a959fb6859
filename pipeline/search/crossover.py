"""Crossover: combines the changes of earlier trials, so that what helped one can help another.

An additive model of the log-odds of AP and of the logarithm of latency ranks the combinations. It
only chooses what to try next. Every figure that is reported for a trial is measured.
"""

import json
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from pipeline.frontier import fits, hypervolume, pareto
from pipeline.search.effects import AdditiveModel, Change
from pipeline.search.selection import SAFE
from pipeline.search.trials import Trial
from scnet.config.run_config import shapes_network

Settings = Mapping[str, Any]

CROSSOVERS = 400
_RIDGE = 0.05
_LEAST_AP = 0.001
_REACH = 2  # a frontier's area counts up to this many times its slowest latency


def promising_crossovers(
    trials: Sequence[Trial],
    parents: Sequence[Settings],
    budget_ms: float | None,
    rng: random.Random,
) -> list[dict[str, Any]]:
    """Crossovers predicted to improve the frontier, or the best AP in the budget. Best first."""
    timed = [trial for trial in trials if trial.latency_ms and trial.status != "failed"]
    complete = [trial for trial in timed if trial.status == "complete"]
    if len(timed) < 2:
        return []
    predict = _predictor(trials)
    children = [
        _crossover(rng.choice(parents), rng.choices(timed, k=3), rng) for _ in range(CROSSOVERS)
    ]
    if not complete:  # nothing fits the budget yet, so aim just under it
        over = [(predict(c)["latency_ms"] - SAFE * budget_ms, c) for c in children if budget_ms]
        return [child for _, child in sorted(over, key=lambda pair: (pair[0] > 0, abs(pair[0])))]
    # A waiting trial counts as done, so that one round does not fill a gap twice.
    known = pareto(predict(t.settings) for t in trials if t.status in ("complete", "waiting"))
    slowest_ms = _REACH * known[-1]["latency_ms"]

    def quality(points: Sequence[Mapping[str, float]]) -> float:
        if budget_ms is None:
            return hypervolume(points, slowest_ms)
        return max((p["ap"] for p in points if fits(p["latency_ms"], budget_ms)), default=0)

    now = quality(known)
    gains = [(quality([*known, predict(child)]) - now, child) for child in children]
    return [child for gain, child in sorted(gains, key=lambda pair: -pair[0]) if gain > 0]


def _crossover(parent: Settings, others: Sequence[Trial], rng: random.Random) -> dict[str, Any]:
    """Most of the parent's changes, and some of the others'."""
    settings = {key: value for key, value in parent.items() if rng.random() < 0.8}
    for other in others:
        settings |= {key: value for key, value in other.settings.items() if rng.random() < 0.5}
    return settings


def _predictor(trials: Sequence[Trial]) -> Callable[[Settings], dict[str, float]]:
    # A stopped trial's AP is from halfway, so being stopped counts as one more change.
    scored = [
        (t.settings | ({"stopped": True} if t.status == "stopped" else {}), t.ap)
        for t in trials
        if t.ap is not None
    ] or [({}, _LEAST_AP)]
    logits = [(_changes(own), logit(np.clip(ap, _LEAST_AP, 1 - _LEAST_AP))) for own, ap in scored]
    logs = [
        ([change for change in _changes(t.settings) if shapes_network(change[0])], np.log(ms))
        for t in trials
        if (ms := t.latency_ms)
    ]
    odds, time = AdditiveModel(logits, _RIDGE), AdditiveModel(logs, _RIDGE)
    return lambda settings: {
        "ap": float(expit(odds.predict(_changes(settings)))),
        "latency_ms": float(np.exp(time.predict(_changes(settings)))),
    }


def _changes(settings: Settings) -> list[Change]:
    return sorted((key, json.dumps(value)) for key, value in settings.items())
