"""The registry of a project that is moved, copied or cloned."""

import shutil

import pytest
from mlflow import MlflowClient
from mlflow.artifacts import load_dict

from pipeline.release.registry import resolve_model
from pipeline.tracking.tracker import connect
from scnet.files import read_json, write_json
from scnet.model.card import WEIGHTS

NOT_IN_A_CLONE = ("mlflow.db", "mlartifacts", ".scnet")


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def weights(monkeypatch):
    def of(project, uri):
        monkeypatch.chdir(project.root)
        folder = resolve_model(uri, trained=True)
        assert folder.is_relative_to(project.root / "mlartifacts")
        content = (folder / WEIGHTS).read_bytes()
        models = (project.materials / name / WEIGHTS for name in ("teacher", "quick"))
        return next(path.parent.name for path in models if path.read_bytes() == content)

    return of


@pytest.mark.parametrize("uri", [None, "sqlite:///mlflow.db"])
def test_a_moved_project_keeps_its_versions_and_runs(released, copy_of, weights, monkeypatch, uri):
    project = copy_of(released)
    runs = len(connect(project.root).search_runs(["1"]))
    project.root = project.root.rename(project.root.with_name("moved 100%"))
    if uri:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert weights(project, "models:/pets@champion") == "teacher"

    store = f"sqlite:///{project.root}/mlflow.db"
    assert len(MlflowClient(store).search_runs(["1"])) == runs > 0
    run_id = project.champion.run_id
    assert load_dict(f"{MlflowClient(store).get_run(run_id).info.artifact_uri}/classes.json")


def test_a_copy_never_writes_into_the_original(released, copy_of, weights):
    before, project = files(released.root), copy_of(released)
    project.use("more images")
    (point,) = project.run(["quick"])
    assert weights(project, point["uri"]) == "quick"
    assert files(released.root) == before


def test_a_copy_gets_back_what_it_once_stored_in_the_original(released, copy_of, weights):
    project = copy_of(released, leaving=["mlartifacts"])
    assert weights(project, "models:/pets@champion") == "teacher"


def test_a_store_that_is_no_project_s_own_is_left_as_it_is(released, copy_of, monkeypatch):
    database = copy_of(released, leaving=["params.yaml"]).root / "mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    assert resolve_model("models:/pets@champion").is_relative_to(released.root)


def test_a_clone_gets_a_champion_of_an_earlier_release_under_its_number(released, copy_of, weights):
    owner = copy_of(released)
    owner.use("more images")
    (point,) = owner.run(["quick"])
    clone = copy_of(owner, "clone", leaving=NOT_IN_A_CLONE)
    assert weights(clone, "models:/pets@champion") == weights(clone, "models:/pets/2") == "teacher"
    assert weights(clone, "models:/pets@fastest") == weights(clone, point["uri"]) == "quick"
    assert len(connect(clone.root).search_model_versions()) == 2


@pytest.mark.parametrize(("holder", "after_the_pull"), [("2", 3), ("1", 1)])
def test_a_pulled_champion_replaces_only_the_one_that_it_met(
    released, copy_of, monkeypatch, holder, after_the_pull
):
    owner = copy_of(released)
    connect(owner.root).set_registered_model_alias("pets", "champion", holder)
    record = read_json(path := owner.root / "outputs/released/release.json")
    champion = record["versions"][-1]
    record["defender"], champion["tags"]["scnet.key"] = champion["tags"]["scnet.key"], "new"
    champion["number"] = 3
    write_json(path, record)
    monkeypatch.chdir(owner.root)
    resolve_model("models:/pets/3")
    assert owner.champion.version == after_the_pull


def test_a_clone_of_the_first_release_s_outputs_gets_the_champion(released, copy_of, weights):
    clone = copy_of(released, leaving=NOT_IN_A_CLONE)
    shutil.rmtree(clone.root / "outputs/released/weights")
    record = read_json(path := clone.root / "outputs/released/release.json")
    write_json(path, {k: v for k, v in record.items() if k not in ("versions", "verdict")})
    assert weights(clone, "models:/pets@champion") == "teacher"
