"""Studies on real Ray Tune and MLflow."""

import json
from dataclasses import replace

import pytest
from mlflow import MlflowClient

from pipeline.cli.table import table
from pipeline.cluster.connection import connected
from pipeline.cluster.storage import Storage
from pipeline.config.params import Cluster, Params, Release, Search, Timing
from pipeline.config.search_space import read_space
from pipeline.search.run import run_search
from pipeline.search.study import StudyContext
from pipeline.search.trials import read_trials
from scnet.config.run_config import RunConfig
from scnet.data.demo import write_demo
from scnet.data.prepare import prepare
from scnet.training.run import Run, train

pytestmark = pytest.mark.slow

BASE = RunConfig("sc-nano").then({"size": 64, "model.width": 0.25, "batch": 4, "epochs": 1}, "")
SPACE = read_space({"space": {"size": [96], "flip": [False]}, "guesses": [{"lr": 1e39}]}, "", BASE)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    write_demo(root / "raw", kind="detection", train=8, val=4, size=64)
    dataset = prepare(root / "raw", root / "prepared").path
    train(Run(dataset, BASE.spec, BASE.recipe), root / "base", root / "base state")
    with connected():
        storage = Storage.at(root / "state")
        yield StudyContext(root, storage, dataset, Params("studies", release=Release("onnx")))


def search(context, out, trials, minutes=None, space=SPACE, **changes):
    params = replace(context.params, search=Search(trials=trials, minutes=minutes), **changes)
    run_search(space, replace(context, params=params), context.root / "base", out)
    return read_trials(out)


def test_a_failure_is_recorded_and_a_larger_budget_continues_the_study(context, tmp_path):
    first = search(context, tmp_path / "first", 2)
    assert [trial.status for trial in first] == ["failed", "complete"]
    second = search(context, tmp_path / "second", 3)
    assert second[:2] == first  # a trial that ran again would have other timings
    assert len(second) == 3
    assert search(context, tmp_path / "smaller", 2) == first
    client = MlflowClient(f"sqlite:///{context.root / 'mlflow.db'}")
    parent = client.get_run(json.loads((tmp_path / "second/study.json").read_text())["run_id"])
    query = f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'"
    children = client.search_runs([parent.info.experiment_id], query)
    assert sorted(run.info.run_id for run in children) == sorted(trial.run_id for trial in second)


def test_a_budget_in_minutes_alone_ends_the_search(context, tmp_path):
    space = read_space({"space": {"seed": [*range(1000)]}}, "", BASE)
    search(context, tmp_path, None, 0.2, space)
    assert {trial.status for trial in read_trials(tmp_path)} <= {"complete", "stopped"}
    assert 0 < len(read_trials(tmp_path)) < 1000


def test_a_candidate_over_the_latency_budget_is_never_trained(context, tmp_path, capsys):
    trials = search(context, tmp_path / "out", 1, latency_budget_ms=1e-6)
    assert [(trial.status, trial.ap) for trial in trials] == [("over budget", None)] * 3
    assert list((tmp_path / "out/models").iterdir()) == []
    assert "No candidate fits the budget" in capsys.readouterr().err


def test_a_trial_may_have_several_workers_and_be_timed_on_one_thread(context, tmp_path):
    wide = {"cluster": Cluster(trial_workers=2), "timing": Timing(threads=1, node="CPU")}
    space = read_space({"space": {"flip": [False]}, "guesses": [{}]}, "", BASE)
    (trial,) = search(context, tmp_path, 1, space=space, **wide)
    assert (trial.status, trial.hardware.rpartition(", ")[2]) == ("complete", "1 threads")
    told = (json.loads(path.read_text()) for path in context.root.rglob("progress.json"))
    assert 2 in [progress["workers"] for progress in told]


def test_a_table_runs_in_one_command_and_takes_more_seeds_later(context, tmp_path, capsys):
    changes = ["model.width=0.125", "size=64", "epochs=1", "batch=4", "validations=1"]
    table("table3", context.dataset, tmp_path, changes=changes)
    first = read_trials(tmp_path / "table3")
    table("table3", context.dataset, tmp_path, seeds=2, changes=changes)
    second = read_trials(tmp_path / "table3")
    assert second[:2] == first
    assert [trial.settings["seed"] for trial in second] == [0, 0, 1, 1]
    assert capsys.readouterr().out.endswith((tmp_path / "table3/table.md").read_text() + "\n")
