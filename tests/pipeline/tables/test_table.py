from itertools import pairwise

from pipeline.config.table import read_table
from pipeline.search.trials import Trial
from pipeline.tables.text import render, summarise
from scnet.config.presets import load_preset
from scnet.config.run_config import RunConfig

PAPER = RunConfig.of("sc-59", "paper").values()


def table(name, reduction=None, seeds=1):
    return read_table(load_preset("search", name), name, ("--set", reduction or {}), seeds)


def differences(one, other):
    return {key for key in one if one[key] != other[key]}


def cells(text):
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|")]
    return {line[0].strip(): [cell.strip() for cell in line[1:]] for line in lines}


def test_table_1_goes_from_the_baseline_to_the_paper_recipe_a_trick_at_a_time():
    runs = [row.config.values() for row in table("table1").rows]
    assert runs[0] == RunConfig.of("sc-59", "baseline").values()
    assert runs[-1] == PAPER
    assert [differences(*pair) for pair in pairwise(runs)] == [
        {"model.norm"},
        {"model.activation"},
        {"admix"},
        {"schedule", "warmup"},
        {"multi_scale"},
        {"model.guided_anchoring"},
        {"dropblock", "model.spp"},
    ]


def test_table_2_has_three_backbones_at_two_sizes_that_shrink_together():
    rows = table("table2").rows
    depths = [10 + sum(sum(block[1:]) for block in row.config.spec.blocks) for row in rows]
    assert depths == [32, 32, 47, 47, 59, 59]
    assert [row.config.recipe.size for row in rows] == [416, 608] * 3
    reduced = table("table2", {"size": 192, "model.width": 0.25}).rows
    assert [row.config.recipe.size for row in reduced] == [128, 192] * 3
    assert {row.config.spec.width for row in reduced} == {0.25}


def test_table_3_changes_only_the_blocks():
    control, scnet = (row.config.values() for row in table("table3").rows)
    assert scnet == PAPER
    assert differences(control, scnet) == {"model.control"}


def results(of, scores):
    metrics = [dict.fromkeys(of.columns, ap) | {"ap_small": -1} for ap in scores]
    return [
        Trial(name, {}, status="complete", latency_ms=8.0, metrics=figures)
        for (name, _, _), figures in zip(of.runs(), metrics, strict=True)
    ]


def test_seeds_give_the_mean_and_spread_beside_the_papers_figure():
    of = table("table3", {"epochs": 2}, seeds=3)
    assert [config.recipe.seed for _, _, config in of.runs()] == [0, 0, 1, 1, 2, 2]
    text = render(summarise(of, results(of, [0.1, 0.5, 0.2, 0.5, 0.3, 0.5])))
    assert cells(text)["control detector"][1] == "20.0 ± 10.0 (34.2)"
    assert cells(text)["SCNet"][4] == "– (19.6)"
    assert "epochs=2" in text


def test_table_1_prints_with_ticks():
    of = table("table1")
    lines = cells(render(summarise(of, results(of, [0.25] * 8))))
    assert lines["Admix"] == [""] * 3 + ["√"] * 5
    assert lines["AP, ours"] == ["25.0"] * 8
    assert lines["FPS, ours"] == ["125.0"] * 8
    assert lines["AP, paper"] == ["32.1", "33.3", "34.1", "35.2", "35.9", "36.8", "37.7", "38.8"]
