import numpy as np
import pytest

from pipeline.frontier import best_within, hypervolume, latency_limit, pareto


@pytest.mark.parametrize("seed", range(20))
def test_pareto_equals_brute_force(seed):
    pairs = np.random.default_rng(seed).integers(1, 7, (12, 2)).tolist()  # with many ties
    undominated = {
        (ms, ap)
        for ms, ap in pairs
        if not any(m <= ms and a >= ap and (m, a) != (ms, ap) for m, a in pairs)
    }
    found = pareto({"latency_ms": ms, "ap": ap} for ms, ap in pairs)
    assert [(point["latency_ms"], point["ap"]) for point in found] == sorted(undominated)


@pytest.mark.parametrize("seed", range(10))
def test_hypervolume_equals_a_count_of_dominated_cells(seed):
    pairs = np.random.default_rng(seed).integers(1, 9, (6, 2)).tolist()
    cells = sum(any(x >= d and y < ap for d, ap in pairs) for x in range(7) for y in range(9))
    points = [{"latency_ms": 2**doublings, "ap": ap} for doublings, ap in pairs]
    assert hypervolume(points, 2**7) == pytest.approx(cells)


def test_best_within_a_budget():
    points = [{"latency_ms": ms, "ap": ap} for ms, ap in [(9, 0.6), (3, 0.5), (2, 0.5), (1, 0.1)]]
    assert best_within(points, None) is points[0]
    assert best_within(points, 9) is points[0]
    assert best_within(points, 5) is points[2]
    assert best_within(points, 0.5) is None


@pytest.mark.parametrize(("budget", "limit"), [(None, None), (10, 9), (4.2, 4.2), (1, 1)])
def test_a_budget_keeps_headroom_unless_no_point_has_any(budget, limit):
    assert latency_limit([{"latency_ms": 4}, {"latency_ms": 9.5}], budget) == limit
