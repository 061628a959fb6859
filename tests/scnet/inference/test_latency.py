from types import SimpleNamespace

import numpy as np
import pytest

from scnet.inference.latency import summarise

DETECTOR = SimpleNamespace(runtime=SimpleNamespace(name="", hardware=str))


def turns(*milliseconds):
    return [np.tile([0.25 * ms, 0.5 * ms, 0.25 * ms], (10, 1)) for ms in milliseconds]


def test_a_quiet_turn_gives_the_latency_and_does_not_sway_the_ratio_of_two_models():
    latency = summarise(DETECTOR, turns(3, 3, 2, 6, 3), first=turns(6, 6, 6, 12, 6))
    assert (latency.median_ms, latency.network_ms, latency.overall_ms) == (2, 1, 3)
    assert latency.relative == pytest.approx(0.5)
