"""Crosses the trials so far, so that what helped one point of the frontier reaches the others.

Each change is taken to add a fixed amount to the log-odds of AP and to the logarithm of latency.
That is rough, and only chooses what to try: every figure of a trial is measured.
"""

import json
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from pipeline.frontier import fits, hypervolume, pareto
from pipeline.search.selection import SAFE
from pipeline.search.trials import Trial
from scnet.config.run_config import shapes_network

Settings = Mapping[str, Any]

CROSSOVERS = 400
_RIDGE = 0.05  # changes that only ever came together share their effect evenly
_LEAST_AP = 0.001
_REACH = 2  # a frontier's area counts up to this many times its slowest latency


def promising_crossovers(
    trials: Sequence[Trial],
    parents: Sequence[Settings],
    budget_ms: float | None,
    rng: random.Random,
) -> list[dict[str, Any]]:
    """Those that should improve the frontier, or the best AP within the budget, the best first."""
    timed = [trial for trial in trials if trial.latency_ms and trial.status != "failed"]
    complete = [trial for trial in timed if trial.status == "complete"]
    if len(timed) < 2:
        return []
    predict = _predictor(trials)
    crosses = [_cross(rng.choice(parents), rng.choices(timed, k=3), rng) for _ in range(CROSSOVERS)]
    if not complete:  # no one change was fast enough: give up no more than the budget needs
        return _nearest_under(SAFE * budget_ms, crosses, predict) if budget_ms else []
    # A waiting trial counts as done, so that one round does not fill a gap twice.
    known = pareto(predict(t.settings) for t in trials if t.status in ("complete", "waiting"))
    slowest_ms = _REACH * known[-1]["latency_ms"]

    def worth(points: Sequence[Mapping[str, float]]) -> float:
        if budget_ms is None:
            return hypervolume(points, slowest_ms)
        return max((p["ap"] for p in points if fits(p["latency_ms"], budget_ms)), default=0)

    now = worth(known)
    gains = [(worth([*known, predict(cross)]) - now, cross) for cross in crosses]
    return [cross for gain, cross in sorted(gains, key=lambda pair: -pair[0]) if gain > 0]


def _nearest_under(
    aim_ms: float, crosses: list[dict[str, Any]], predict: Callable[[Settings], dict[str, float]]
) -> list[dict[str, Any]]:
    def miss(cross: Settings) -> tuple[bool, float]:
        over = predict(cross)["latency_ms"] - aim_ms
        return over > 0, abs(over)

    return sorted(crosses, key=miss)


def _cross(parent: Settings, others: Sequence[Trial], rng: random.Random) -> dict[str, Any]:
    """Most of the parent's changes, and some of the others'."""
    settings = {key: value for key, value in parent.items() if rng.random() < 0.8}
    for other in others:
        settings |= {key: value for key, value in other.settings.items() if rng.random() < 0.5}
    return settings


def _predictor(trials: Sequence[Trial]) -> Callable[[Settings], dict[str, float]]:
    # Being stopped counts as one more change, since it leaves the AP of half a trial.
    scored = [
        (t.settings | ({"stopped": True} if t.status == "stopped" else {}), t.ap)
        for t in trials
        if t.ap is not None
    ] or [({}, _LEAST_AP)]
    odds = _fit([(own, logit(np.clip(ap, _LEAST_AP, 1 - _LEAST_AP))) for own, ap in scored])
    time = _fit([(_network(t.settings), np.log(t.latency_ms)) for t in trials if t.latency_ms])
    return lambda own: {"ap": float(expit(odds(own))), "latency_ms": float(np.exp(time(own)))}


def _network(settings: Settings) -> Settings:
    return {k: v for k, v in settings.items() if shapes_network(k)}


def _fit(results: Sequence[tuple[Settings, float]]) -> Callable[[Settings], float]:
    """Ridge regression on which changes were made. One that was never made does nothing."""
    made = [_changes(settings) for settings, _ in results]
    changes = sorted(set().union(*made))
    x = np.array([[1, *(change in own for change in changes)] for own in made], float)
    penalty = np.diag([0, *[_RIDGE] * len(changes)])
    base, *weights = np.linalg.solve(x.T @ x + penalty, x.T @ [figure for _, figure in results])
    effects = dict(zip(changes, weights, strict=True))
    return lambda settings: base + sum(effects.get(change, 0) for change in _changes(settings))


def _changes(settings: Settings) -> list[str]:
    return sorted(json.dumps(item) for item in settings.items())
