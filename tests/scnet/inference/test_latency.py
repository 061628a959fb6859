"""The figures, from models whose times are known because they advance a clock of the test's."""

from dataclasses import asdict
from types import SimpleNamespace

import pytest

from scnet.inference import latency
from scnet.inference.latency import Latency, measure, measure_together


class Clock:
    now, idle = 0.0, 0.0

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now, self.idle = self.now + seconds, self.idle + seconds


class Model:
    """Takes `ms`, and 1.5 ms more after a pause, times the machine's `slowness` at that moment."""

    name, card = "", SimpleNamespace(threshold=0.5, image_size=None, tiles=())

    def __init__(self, clock, ms, slowness=lambda now: 1):
        self.runtime, self.clock, self.ms, self.slowness = self, clock, ms, slowness
        self.prepare = self.finish = self.hardware = lambda *_: None

    def forward(self, pixels):
        clock = self.clock
        clock.now += (self.ms + 1.5 * (clock.idle >= 0.03)) * self.slowness(clock.now) / 1000
        clock.idle = 0

    __call__ = forward


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(latency, "time", clock := Clock())
    return clock


def test_both_paces_are_measured(clock):
    found = measure(Model(clock, 0.9))
    assert [found.median_ms, found.network_ms, found.paced_ms] == pytest.approx([0.9, 0.9, 2.4])
    assert found.per_second == pytest.approx(1000 / 0.9)


def test_a_quiet_moment_does_not_set_the_median(clock):
    found = measure(Model(clock, 1, lambda now: 1 if now < 0.5 else 2), seconds=5)
    assert [found.median_ms, found.paced_ms] == pytest.approx([2, 5])


def test_a_drift_of_the_machine_does_not_change_the_ratio_of_two_models(clock):
    models = [Model(clock, ms, lambda now: 1 + int(now)) for ms in (1, 3.5)]
    _, found = measure_together(models, None, seconds=4)
    assert [found.relative, found.paced_relative] == pytest.approx([3.5, 2])


def test_a_stored_timing_opens_with_or_without_its_paced_figures(clock):
    found = measure(Model(clock, 1))
    assert Latency.from_stored(asdict(found)) == found
    earlier = {k: v for k, v in asdict(found).items() if "paced" not in k} | {"overall_ms": 3}
    assert Latency.from_stored(earlier).paced_ms == found.median_ms
