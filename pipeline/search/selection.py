"""Which trials are worth more training."""

from collections.abc import Sequence
from typing import Any, cast

from pipeline.frontier import hypervolume, pareto
from pipeline.search.trials import Trial

MIN_RESULTS = 2  # complete trials needed before any trial may be stopped
SAFE = 0.9  # of the budget. Trials are timed untrained, and NMS may push a closer one over it.


def frontier(trials: Sequence[Trial]) -> list[Trial]:
    """The trials that no other beats in both latency and AP, fastest first."""
    return [cast(Trial, point["trial"]) for point in pareto(_points(trials))]


def _points(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    return [{"latency_ms": t.latency_ms, "ap": t.ap, "trial": t} for t in trials]


def halfway_floor(trials: Sequence[Trial], latency_ms: float) -> float:
    """The halfway AP that a trial needs to go on.

    Below it, the trial cannot catch up with a faster one, even with the largest second-half gain
    seen so far. A single threshold, as in successive halving, would stop all the fast trials.
    """
    complete = [trial for trial in trials if trial.status == "complete"]
    rises = [t.point[1] - t.halfway_ap for t in complete if t.halfway_ap is not None]
    to_beat = max((t.point[1] for t in complete if t.point[0] <= latency_ms), default=0.0)
    return max(to_beat - max(rises), 0.0) if len(rises) >= MIN_RESULTS else 0.0


def choose_finalists(
    trials: Sequence[Trial], count: int, budget_ms: float | None = None
) -> list[Trial]:
    """Up to `count` complete trials: first from the frontier, then from the next best frontier."""
    rest = [trial for trial in trials if trial.status == "complete"]
    chosen: list[Trial] = []
    while rest and len(chosen) < count:
        best = frontier(rest)
        rest = [trial for trial in rest if trial not in best]
        chosen += _spread(best, budget_ms)[: count - len(chosen)]
    return chosen


def _spread(front: list[Trial], budget_ms: float | None) -> list[Trial]:
    """Orders a frontier: the most accurate, the best safely in budget, then by added area."""
    *rest, most_accurate = front
    taken = [most_accurate]
    if budget_ms and most_accurate.point[0] > SAFE * budget_ms:
        taken += [trial for trial in rest if trial.point[0] <= SAFE * budget_ms][-1:]
        rest = [trial for trial in rest if trial not in taken]

    def area_with(trial: Trial) -> float:
        return hypervolume(_points([*taken, trial]), most_accurate.point[0])

    while rest:
        taken.append(max(rest, key=area_with))
        rest.remove(taken[-1])
    return taken
