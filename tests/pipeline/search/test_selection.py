import pytest

from pipeline.search.selection import choose_finalists, halfway_floor
from pipeline.search.trials import Trial


def trial(name, latency_ms, ap, status="complete"):
    return Trial(name, {}, status=status, ap=ap, halfway_ap=ap / 2, latency_ms=latency_ms)


TRIALS = [
    trial("fast", 1, 0.2),
    trial("nearly as fast", 1.1, 0.3),
    trial("middle", 3, 0.4),
    trial("beaten", 4, 0.35),
    trial("accurate", 10, 0.6),
    trial("stopped", 0.5, 0.9, "stopped"),
]


def test_finalists_span_the_frontier_before_any_beaten_trial_joins():
    names = [chosen.name for chosen in choose_finalists(TRIALS, 9)]
    assert names == ["accurate", "nearly as fast", "middle", "fast", "beaten"]
    assert [chosen.name for chosen in choose_finalists(TRIALS, 2)] == names[:2]


def test_beside_a_finalist_at_the_edge_of_the_budget_stands_the_best_that_is_safe():
    for budget_ms, second in [(10.5, "middle"), (20, "nearly as fast")]:
        assert [t.name for t in choose_finalists(TRIALS, 2, budget_ms)] == ["accurate", second]


def test_a_trial_stops_if_the_largest_rise_would_leave_it_behind_one_that_is_no_slower():
    floors = [halfway_floor(TRIALS, latency_ms) for latency_ms in (0.7, 1.05, 4, 20)]
    assert floors == pytest.approx([0, 0, 0.4 - 0.3, 0.6 - 0.3])
    assert halfway_floor(TRIALS[:1], 20) == 0
