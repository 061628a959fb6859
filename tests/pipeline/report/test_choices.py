import pytest

from pipeline.report.choices import comparisons

BASE = {"size": 256, "flip": True, "model.activation": "relu"}


def trial(name, ap, latency_ms, status="complete", halfway_ap=None, **changes):
    settings = {key.replace("_", "."): value for key, value in changes.items()}
    figures = {"ap": ap, "halfway_ap": halfway_ap, "latency_ms": latency_ms, "status": status}
    return {"name": name, "settings": settings, "values": BASE | settings, **figures}


def test_a_trial_is_compared_with_the_earlier_one_that_is_most_like_it():
    first, larger, unflipped, failed = comparisons(
        [
            trial("a", 0.50, 2.0),
            trial("b", 0.70, 4.0, size=384),
            trial("c", 0.67, 4.0, size=384, flip=False),
            trial("d", None, None, "failed", size=64),
        ]
    )
    assert (first.against, first.changes, first.ap) == (None, [], None)
    assert (larger.against, larger.changes) == ("a", [("size", "256", "384")])
    assert (larger.ap, larger.latency) == pytest.approx((0.2, 2))
    assert (unflipped.against, unflipped.changes) == ("b", [("flip", "on", "off")])
    assert (unflipped.ap, unflipped.latency) == pytest.approx((-0.03, 1))
    assert (failed.ap, failed.latency, failed.halfway) == (None, None, False)


def test_changes_that_were_made_together_get_one_figure():
    changed = trial("b", 0.6, 3.0, size=384, flip=False, model_activation="mish")
    _, found = comparisons([trial("a", 0.5, 2.0), changed])
    assert [change.key for change in found.changes] == ["flip", "model.activation", "size"]
    assert (found.ap, found.latency) == pytest.approx((0.1, 1.5))


def test_a_stopped_trial_is_compared_halfway():
    stopped = trial("b", 0.1, 2.0, "stopped", 0.1, flip=False)
    _, found = comparisons([trial("a", 0.5, 2.0, "complete", 0.4), stopped])
    assert (found.ap, found.halfway) == (pytest.approx(-0.3), True)


def test_a_trial_with_a_score_is_preferred_to_a_more_similar_one_without():
    untrained = trial("b", None, 9.0, "over budget", size=384)
    *_, found = comparisons([trial("a", 0.5, 2), untrained, trial("c", 0.6, 3, size=384, flip=0)])
    assert (found.against, found.ap) == ("a", pytest.approx(0.1))
