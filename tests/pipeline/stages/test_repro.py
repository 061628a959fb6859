"""One tiny project through real DVC, Ray and MLflow, with scnet installed from a git URL."""

import json
import re
import shutil

import pytest
from dvc.repo import Repo
from mlflow import MlflowClient

from scnet.data.demo import write_demo
from scnet.data.shards import Dataset
from scnet.model.card import read_card

pytestmark = pytest.mark.slow

PARAMS = """
name: tiny
latency_budget_ms: null
data: {source: my data, ray: false}
model: {name: sc-nano, width: 0.25}
pretrain: {source: conf/data/demo-classes.yaml, size: 64, epochs: 1, validations: 1}
train: {recipe: fast, size: 64, epochs: 2, batch: 8, validations: 2}
search: {preset: tiny, trials: 2, trial: {epochs: 1}}
finalists: {count: 1, epochs: 1}
release: {format: torch}
timing: {threads: 1}
"""
SPACE = """
space: {size: [96], flip: [false], model.blocks.2: [[3, 1, 1, 2]]}
guesses: [{size: 96, model.blocks.2: [3, 1, 1, 2]}]
"""


def read(path):
    return json.loads(path.read_text())


def stale(root):
    with Repo(str(root)) as repo:
        return {name.rpartition(":")[2] for name in repo.status()}


@pytest.fixture(scope="module")
def shell(new_shell, install):
    return new_shell(install("git")).without_root()


@pytest.fixture(scope="module")
def finished(shell):
    shell.run("scnet init 'a project'")
    root = shell.folder = shell.folder / "a project"
    write_demo(root / "my data", kind="detection", train=16, val=8, size=64)
    (root / "params.yaml").write_text(PARAMS)
    (root / "conf/search/tiny.yaml").write_text(SPACE)
    classes = "generate: {kind: classification, train: 32, val: 16, size: 64}"
    (root / "conf/data/demo-classes.yaml").write_text(classes)
    return root, shell.run("git add . && git commit --quiet -m Project && dvc repro")


@pytest.fixture
def root(finished):
    return finished[0]


@pytest.fixture
def edit(root):
    """Replaces text in a file of the project, until the test ends."""
    originals = {}

    def replace(name, old, new):
        text = (root / name).read_text()
        assert old in text
        originals.setdefault(name, text)
        (root / name).write_text(text.replace(old, new, 1))

    yield replace
    for name, text in originals.items():
        (root / name).write_text(text)


def runs_of(root):
    client = MlflowClient(f"sqlite:///{root / 'mlflow.db'}")
    return client, client.search_runs([client.get_experiment_by_name("tiny").experiment_id])


def test_it_ends_with_a_report_and_a_registered_frontier(root):
    client, _ = runs_of(root)
    versions = {f"models:/tiny/{v.version}" for v in client.search_model_versions()}
    frontier = read(root / "reports/frontier.json")
    assert frontier
    assert {point["uri"] for point in frontier} <= versions
    assert (root / "reports/index.html").stat().st_size > 0


def test_searched_values_reach_the_trial_and_its_finalist(root):
    first, second = read(root / "outputs/search/trials.json")
    assert (first["status"], second["status"]) == ("complete", "complete")
    assert first["values"] != second["values"]
    base, finalist = read(root / "outputs/finalists/finalists.json")
    chosen = first if finalist["name"] == first["name"] else second
    assert base["name"] == "sc-nano"
    for folder, trial in [
        ("search/models", first),
        ("search/models", second),
        ("finalists", chosen),
    ]:
        card = read_card(root / "outputs" / folder / trial["name"])
        assert card.size == trial["values"]["size"]
        assert list(card.spec.blocks[2]) == trial["values"]["model.blocks.2"]


def test_mlflow_has_a_parent_with_a_child_for_each_trial_and_finalist(root, shell):
    client, runs = runs_of(root)
    by_name = {run.info.run_name: run for run in runs}
    parent = by_name["search tiny"].info.run_id
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent]
    finalist = read(root / "outputs/finalists/finalists.json")[1]["name"]
    names = sorted(run.info.run_name for run in children)
    assert names == [f"finalist {finalist}", "trial-01", "trial-02"]
    assert {run.info.status for run in runs} == {"FINISHED"}
    fingerprint = Dataset(root / "outputs/dataset").fingerprint
    assert {run.data.tags["scnet.dataset"] for run in children} == {fingerprint}
    commit = shell.run("git rev-parse HEAD").strip()
    assert {run.data.tags["mlflow.source.git.commit"] for run in runs} == {commit}
    assert by_name["trial-01"].data.params["size"] == "96"
    assert "top1" in by_name["pretrain"].data.metrics
    curve = client.get_metric_history(by_name["train"].info.run_id, "loss")
    assert [point.step for point in curve] == [2, 4]


def test_dvc_shows_the_metrics_and_the_plots(root, shell):
    ap = read(root / "reports/frontier.json")[-1]["ap"]
    for command in ("metrics", "exp"):
        assert f'"highest_ap": {ap}' in shell.run(f"dvc {command} show --json")
    plots = json.loads(shell.run("dvc plots show --json"))
    assert not plots.get("errors")
    assert len(plots["data"]) == len(list((root / "reports/plots").iterdir()))
    assert all(plot["content"]["data"]["values"] for (plot,) in plots["data"].values())


def test_the_libraries_chatter_stays_off_the_terminal(finished):
    root, output = finished
    assert not [word for word in ("INFO", "WARNING", "Warning", "pid=") if word in output], output
    assert "INFO" in (root / ".scnet/scnet.log").read_text()


def test_every_start_from_weights_says_how_many_layers_it_took(finished):
    starts = re.findall(r"from ([\w-]+), which gave \d+ of \d+ layers", finished[1])
    assert starts[:3] == ["backbone", "trained", "trained"] and starts[3].startswith("trial-")


def test_a_second_repro_runs_nothing(root, shell):
    assert "Running stage" not in shell.run("dvc repro")


def test_a_changed_search_setting_touches_nothing_before_the_search(root, edit):
    edit("params.yaml", "trials: 2", "trials: 3")
    assert stale(root) == {"hash_code", "search", "report"}


def test_an_edited_label_is_seen(root, edit):
    edit("my data/train/annotations.json", '"image_id": 1,', '"image_id": 2,')
    assert stale(root) == {"prepare"}


def test_a_bad_setting_of_a_late_stage_stops_the_first(shell, edit):
    edit("params.yaml", "count: 1", "count: 1, flipp: true")
    output = shell.run("scnet stage prepare", succeeds=False)
    assert (
        output == "Error: params.yaml, finalists: unknown setting 'flipp'. Did you mean 'flip'?\n"
    )


def copy_with_source(shell, root, name, source):
    """A copy of the finished project whose data is at `source`, where git does not carry it."""
    copy = root.with_name(name)
    shutil.copytree(root, copy, symlinks=True)
    (copy / source).parent.mkdir(exist_ok=True)
    (copy / "my data").rename(copy / source)
    (copy / "params.yaml").write_text(PARAMS.replace("my data", str(source)))
    return copy, lambda script, **more: shell.run(f"cd '{copy}'\n{script}", **more)


def jobs_of(root):
    """Each trained job, with the mark of the workers' start that trained it."""
    state = root / ".scnet/state"
    return {p.relative_to(state): read(p)["start"] for p in state.rglob("progress.json")}


def test_a_colleague_gets_the_data_the_champion_and_the_study(root, shell):
    home = root.parent
    owner, run = copy_with_source(shell, root, "owner", home / "images")
    push, clone, _ = shell.blocks("sharing.md")
    places = {"STORAGE": str(home / "storage"), "REPOSITORY": str(home / "cells.git")}
    run(f'dvc repro && git init --bare "$REPOSITORY"\n{push}', **places)
    assert "index.html" not in run("git ls-files")
    trained, trials = jobs_of(owner), read(owner / "outputs/search/trials.json")
    shutil.rmtree(owner)
    shutil.rmtree(home / "images")

    output = shell.run(f"cd ..\n{clone.replace('/scnet@', '/tiny@')}", **places)
    assert re.findall(r"Running stage '(\w+)'", output) == ["hash_code"]
    cells = home / "cells"
    champion = runs_of(cells)[0].get_model_version_by_alias("tiny", "champion")
    assert (
        champion.tags["scnet.key"]
        == (runs_of(root)[0].get_model_version_by_alias("tiny", "champion").tags["scnet.key"])
    )
    assert (cells / "reports/index.html").exists()

    output = shell.run("cd ../cells && sed -i 's/trials: 2/trials: 3/' params.yaml && dvc repro")
    assert "Continuing a study of 2 trials" in output
    assert "@champion" in output and "There was no champion" not in output
    now = read(cells / "outputs/search/trials.json")
    assert len(now) == 3
    assert [trial["metrics"] for trial in now[:2]] == [trial["metrics"] for trial in trials]
    jobs = jobs_of(cells)
    assert trained.items() <= jobs.items()
    names = [line["name"] for line in read(cells / "outputs/finalists/finalists.json")]
    assert len(jobs.keys() - trained.keys()) == 1 + ("trial-03" in names)


def test_experiments_in_temporary_copies_keep_their_runs_and_models(root, shell):
    def files(folder):
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    original = files(root / "mlartifacts"), files(root / ".scnet")
    project, run = copy_with_source(shell, root, "experiments", "data/images")
    before, jobs = len(runs_of(project)[1]), jobs_of(project)
    *_, experiments = shell.blocks("sharing.md")
    # As the guide to serving leaves it: a relative path, which would lead into the temporary copy.
    run(
        f"git add . && git commit -m Move\n{experiments}", MLFLOW_TRACKING_URI="sqlite:///mlflow.db"
    )

    client, runs = runs_of(project)
    assert [run.info.run_name.split()[0] for run in runs[: len(runs) - before]] == ["finalist"]
    assert len(jobs_of(project).items() - jobs.items()) == 1
    for name in ("tiny", "second"):
        source = client.get_model_version_by_alias(name, "champion").source
        assert source.startswith((project / "mlartifacts").as_uri())
    run("scnet evaluate models:/second@champion outputs/dataset")
    assert "workspace.json" not in run("git log --all --stat")  # or later copies would have it
    assert (project / "data/images/train/annotations.json").exists()
    assert (files(root / "mlartifacts"), files(root / ".scnet")) == original


def test_an_edit_to_the_code_makes_the_stages_that_run_it_stale(root, shell, edit):
    edit(".code/scnet/training/losses.py", "\n\n\ndef ", "\nEDITED = True\n\n\ndef ")
    shell.run("dvc repro hash_code")
    assert stale(root) >= {"train", "search", "finalists"}
    assert not stale(root) & {"prepare", "prepare_pretrain", "pretrain"}


def test_an_interrupted_run_resumes_after_edits_that_cannot_change_it(root, shell, edit):
    edit("params.yaml", "epochs: 2,", "epochs: 40, checkpoint_seconds: 0,")
    training = shell.start("dvc repro train")
    shell.wait_for(lambda: list(root.glob(".scnet/state/runs/*/checkpoint.safetensors")))
    shell.kill(training)
    edit(".code/scnet/training/loop.py", "\n\n\ndef ", "\n\n\n# A comment.\ndef ")
    for name in ("scnet/evaluation/heatmap.py", "pipeline/report/page.py"):
        edit(f".code/{name}", "\n\n\ndef ", "\nEDITED = True\n\n\ndef ")
    output = shell.run("dvc repro train")
    assert "Resuming from step" in output
    assert re.findall(r"Running stage '(\w+)'", output) == ["hash_code", "train"]
