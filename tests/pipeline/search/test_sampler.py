import pytest

from pipeline.config.search_space import read_space
from pipeline.search.effective import effective_space
from pipeline.search.sampler import propose
from pipeline.search.trials import Trial
from scnet.config.presets import load_preset
from scnet.config.run_config import RunConfig
from scnet.errors import UserError

BASE = RunConfig("sc-nano").then({"size": 256}, "")


def search(space, count, outcome, budget_ms=None):
    """Trials whose (latency, AP) is `outcome` of their searched values."""
    trials = []
    while len(trials) < count and (settings := propose(space, trials, budget_ms)) is not None:
        values = space.values(settings)
        latency_ms, ap = outcome(values)
        name = str(len(trials))
        trials.append(Trial(name, settings, values, "complete", ap, latency_ms=latency_ms))
    return trials


def test_guesses_come_first_and_then_every_point_once():
    preset = {
        "space": {"size": {"times": [0.5]}, "flip": [False], "model.blocks.2": [[3, 1, 1, 2]]},
        "guesses": [{}, {"size": {"times": 0.5}}, {"model": "sc-nano"}],
    }
    trials = search(read_space(preset, "", BASE), 20, lambda values: (values["size"], 0.5))
    assert [trial.settings for trial in trials[:2]] == [{}, {"size": 128}]
    assert len(trials) == len({str(trial.values) for trial in trials}) == 2 * 2 * 2


def test_the_search_finds_a_combination_that_chance_would_miss():
    keys = ("hue", "saturation", "value", "rgb_shift", "admix", "scale")
    preset = {"space": {key: [0, 0.1, 1] for key in keys}, "changes": 2}  # 4,096 points
    space = read_space(preset, "", BASE)
    trials = search(space, 60, lambda values: (1.0, sum(values.values()) / len(keys)))
    assert max(trial.ap for trial in trials) == 1


def narrow_and_unflipped_pay(values):
    latency_ms = (values["size"] / 256) ** 2 * values["model.width"]
    ap = values["size"] / 640 + values["model.width"] / 50 + 0.1 * (values["flip"] is False)
    return latency_ms, ap


@pytest.mark.parametrize(("budget_ms", "best"), [(0.9, [320, 0.5]), (2, [320, 1])])
def test_with_a_budget_it_joins_what_helped_apart_into_the_best_that_fits(budget_ms, best):
    choices = {"size": [128, 320], "model.width": [0.5], "flip": [False]}
    guesses = [{}, {"size": 128}, {"size": 320}, {"model.width": 0.5}, {"flip": False}]
    noise = {"admix": [0], "hue": [0], "value": [0]}
    space = read_space({"space": choices | noise, "guesses": guesses, "changes": 1}, "", BASE)
    trials = search(space, 24, narrow_and_unflipped_pay, budget_ms)
    winner = max((t for t in trials if t.latency_ms <= budget_ms), key=lambda t: t.ap)
    assert [winner.values[key] for key in choices] == [*best, False]


def test_a_key_that_does_nothing_for_the_network_is_not_searched():
    base = BASE.then({"model.backbone": "resnet10t"}, "")
    choices = {"model.blocks.2": [[]], "model.widths.3": [64], "model.neck_widths.0": [32]}
    space = read_space({"space": choices, "guesses": [{"model.blocks.2": []}]}, "", base)
    assert [len(own) for own in effective_space(space).choices.values()] == [1, 1, 2]
    trials = search(space, 9, lambda values: (1.0, 0.5))
    assert [trial.settings for trial in trials] == [{}, {"model.neck_widths.0": 32}]


def test_cmbn_comes_with_the_mini_batches_that_set_it_apart():
    space = read_space({"space": {"model.norm": ["cmbn"], "mini_batches": [2]}}, "", BASE)
    trials = search(space, 9, lambda values: (1.0, 0.5))
    assert [t.values["mini_batches"] for t in trials if t.values["model.norm"] == "cmbn"] == [2]


def test_while_nothing_fits_the_budget_it_works_from_the_fastest_candidates():
    keys = ("hue", "saturation", "value", "rgb_shift", "admix", "scale")
    space = read_space({"space": {key: [0] for key in keys} | {"size": [64]}}, "", BASE)
    trials = [
        Trial("t", {key: 0.0} | fast, status="over budget", latency_ms=3.0 if fast else 9.0)
        for key in keys
        for fast in ({}, {"size": 64})
    ]
    sizes = [propose(space, trials * copies, 2).get("size") for copies in range(1, 10)]
    assert sizes.count(64) >= 6


@pytest.mark.parametrize(("preset", "model"), [("default", "sc-nano"), ("blocks", "sc-59")])
def test_every_choice_of_a_preset_gives_another_run(preset, model):
    base = RunConfig(model).then({"size": 608}, "")
    space = read_space(load_preset("search", preset), "", base)
    changes = [{key: choice} for key, choices in space.choices.items() for choice in choices[1:]]
    assert {key for change in changes for key in change} == set(space.choices)
    assert all(space.values(change).items() >= change.items() for change in changes)
    runs = {(config.spec, config.recipe) for config in map(space.config, [{}, *changes])}
    assert len(runs) == len(changes) + 1
    assert effective_space(space) == space


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ({"space": {"flipp": [True]}}, "Did you mean 'flip'"),
        ({"space": {"model.blocks.2": [[2, 2, 1]]}}, "falling depths"),
        ({"space": {"model.blocks.7": [[]]}}, "unknown setting"),
        ({"space": {"flip": {"times": [2]}}}, "needs a number"),
        ({"space": {"flip": [False]}, "guesses": [{"model": "sc-60"}]}, "no model named"),
        ({"space": {}}, "needs a setting"),
    ],
)
def test_a_bad_preset_is_refused_with_its_file(preset, message):
    with pytest.raises(UserError, match=f"mine.yaml.*{message}"):
        read_space(preset, "mine.yaml", BASE)
