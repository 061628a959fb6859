import pytest

from pipeline.report.axes import Axes, log_ticks


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0.7, 3, 40], [0.5, 1, 2, 5, 10, 20, 50]), ([1.0], [0.5, 1, 2]), ([3, 3.1], [2, 5])],
)
def test_log_ticks_are_round_and_surround_the_values(values, expected):
    assert log_ticks(values) == expected


def test_equal_ratios_of_latency_are_equal_distances():
    x = Axes(1000, 300, log_ticks([0.7, 400]), log_x=True).x
    assert x(10) - x(1) == pytest.approx(x(300) - x(30), abs=0.2)
    assert 0 < x(0.7) < x(400) < 1000
