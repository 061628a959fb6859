import sys
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest

import scnet
from pipeline.release.registry import resolve_model
from pipeline.tracking.tracker import connect
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.evaluation.evaluate import evaluate
from scnet.model.card import read_card


def aliases(stages):
    client = connect(stages.root)
    return {
        alias: client.get_model_version("pets", number).tags["name"]
        for alias, number in client.get_registered_model("pets").aliases.items()
    }


def count_versions(stages):
    return len(connect(stages.root).search_model_versions())


def test_only_the_frontier_is_released(released):
    assert [point["name"] for point in released.frontier] == ["quick", "teacher"]
    assert not (released.root / "outputs/released/slow").exists()
    assert count_versions(released) == 2
    assert aliases(released) == {
        "fastest": "quick",
        "most-accurate": "teacher",
        "champion": "teacher",
    }


def test_an_export_that_fails_its_check_costs_only_its_own_point(released, stages):
    assert "broken is left out" in (released.root / "reports/index.html").read_text("utf-8")
    with pytest.raises(UserError, match=r"No export passed its check.* disagrees with"):
        stages.run(["broken"])
    assert count_versions(stages) == 0


def test_every_figure_is_the_released_file_s_own(released, monkeypatch):
    monkeypatch.chdir(released.root / "outputs")  # the registry is found from below the root
    dataset = Dataset(released.materials / "dataset")
    for point in released.frontier:
        for folder in (point["uri"], released.root / point["model"]):
            detector = scnet.load(folder)
            result = evaluate(detector, dataset)
            assert detector.card.runtime == "onnx"
            assert result.metrics["ap"] == point["ap"] == detector.card.metrics["ap"]
            assert result.threshold == point["threshold"] == detector.card.threshold
        assert evaluate(detector, dataset, "test").metrics["ap"] == point["test"]["ap"]
    assert released.frontier[-1]["ap"] > 0.2


def test_a_version_has_a_signature_its_figures_and_no_pickle(released, monkeypatch):
    monkeypatch.chdir(released.root)
    point, client = released.frontier[-1], connect(released.root)
    version = client.get_model_version_by_alias("pets", "champion")
    assert float(version.tags["ap"]) == point["ap"]
    assert float(version.tags["latency_ms"]) == point["latency_ms"]
    assert client.get_run(version.run_id).data.metrics["released_ap"] == point["ap"]
    assert not list((released.root / "mlartifacts").rglob("*.pkl*"))
    assert read_card(resolve_model(point["uri"], trained=True)).runtime == "torch"

    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    monkeypatch.setattr("sys.path", list(sys.path))  # loading adds the stored code to it
    model = mlflow.pyfunc.load_model("models:/pets@champion")
    assert model.metadata.signature.inputs.input_names() == ["image"]
    image = (released.materials / "image.jpg").read_bytes()
    rows = model.predict(pd.DataFrame({"image": [image, image]}), {"threshold": 1.0})
    assert rows["boxes"].tolist() == [[], []]


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("models:/pets@champoin", "Did you mean 'champion'"),
        ("models:/pets/99", "Cannot find"),
        ("models:/other@champion", "Cannot find"),
        ("models:/pets", "must be models:/NAME@ALIAS"),
    ],
)
def test_a_wrong_name_is_one_clear_message(released, monkeypatch, uri, message):
    monkeypatch.chdir(released.root)
    with pytest.raises(UserError, match=message):
        resolve_model(uri)


def test_outside_a_project_no_registry_is_made(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve_model("some/folder") == Path("some/folder")
    with pytest.raises(UserError, match="no registry here"):
        resolve_model("models:/pets@champion")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{released.root}/mlflow.db")
    assert read_card(resolve_model("models:/pets@fastest")).size == 64
    assert not list(tmp_path.iterdir())
