"""Which trials are worth more training."""

from collections.abc import Sequence
from typing import Any, cast

from pipeline.frontier import hypervolume, pareto
from pipeline.search.trials import Trial

RIVALS = 2  # results needed before a trial may be stopped
SAFE = 0.9  # of the budget: a trial nearer to it may miss it once it has boxes to suppress


def frontier(trials: Sequence[Trial]) -> list[Trial]:
    """The trials that no other beats in both latency and AP, fastest first."""
    return [cast(Trial, point["trial"]) for point in pareto(_points(trials))]


def _points(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    return [{"latency_ms": t.latency_ms, "ap": t.ap, "trial": t} for t in trials]


def halfway_floor(trials: Sequence[Trial], latency_ms: float) -> float:
    """The AP below which a trial stops halfway, since it could no longer reach the frontier.

    Halfway scores are noisy, so it is granted the largest rise that any trial has shown since then.
    One floor for all, as in successive halving, would stop the fast end of the frontier.
    """
    complete = [trial for trial in trials if trial.status == "complete"]
    rises = [t.point[1] - t.halfway_ap for t in complete if t.halfway_ap is not None]
    to_beat = max((t.point[1] for t in complete if t.point[0] <= latency_ms), default=0.0)
    return max(to_beat - max(rises), 0.0) if len(rises) >= RIVALS else 0.0


def choose_finalists(
    trials: Sequence[Trial], count: int, budget_ms: float | None = None
) -> list[Trial]:
    """Up to `count` complete trials, spread along the frontier, then along the one behind it."""
    rest = [trial for trial in trials if trial.status == "complete"]
    chosen: list[Trial] = []
    while rest and len(chosen) < count:
        best = frontier(rest)
        rest = [trial for trial in rest if trial not in best]
        chosen += _spread(best, budget_ms)[: count - len(chosen)]
    return chosen


def _spread(front: list[Trial], budget_ms: float | None) -> list[Trial]:
    """The most accurate, the best that is safely in the budget, then what adds most area."""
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
