import pytest

from pipeline.report.choices import effects

BASE = {"size": 256, "flip": True, "model.activation": "relu"}


def trial(ap, latency_ms, status="complete", **changes):
    settings = {key.replace("_", "."): value for key, value in changes.items()}
    figures = {"ap": ap, "latency_ms": latency_ms, "status": status}
    return {"settings": settings, "values": BASE | settings, **figures}


def test_a_choice_is_not_credited_with_the_effect_of_another():
    found = effects(
        [
            trial(0.50, 2.0),
            trial(0.70, 4.0, size=384),
            trial(0.67, 4.0, size=384, flip=False),
            trial(0.01, 6.0, "stopped", size=384, model_activation="mish"),
            trial(None, None, "failed", size=64),
        ]
    )
    assert [(e.key, e.usual, e.value, e.ap, e.latency, e.other_changes) for e in found] == [
        ("size", "256", "384", pytest.approx(0.2), pytest.approx(2), 0),
        ("flip", "on", "off", pytest.approx(-0.03), pytest.approx(1), 0),
        ("model.activation", "relu", "mish", None, pytest.approx(1.5), 0),
    ]


def test_a_choice_that_got_its_trial_stopped_is_compared_halfway():
    base, stopped = trial(0.5, 2.0), trial(0.1, 2.0, "stopped", flip=False)
    (effect,) = effects([base | {"halfway_ap": 0.4}, stopped | {"halfway_ap": 0.1}])
    assert (effect.ap, effect.halfway) == (pytest.approx(-0.3), True)


def test_choices_made_together_say_so():
    found = effects([trial(0.5, 2.0), trial(0.6, 3.0, size=384, flip=False)])
    assert [effect.other_changes for effect in found] == [1, 1]
    assert {e.key: e.latency for e in found} == {"size": pytest.approx(1.5), "flip": 1}


def test_too_few_trials():
    assert effects([]) == effects([trial(0.5, 2.0)]) == []
