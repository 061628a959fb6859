"""No command replaces the user's work, and each can be run twice."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from pipeline.cli import app
from scnet.data.demo import write_demo
from scnet.errors import UserError

TRAIN = "--no-report --size 64 --epochs 1 --set model.width=0.25 --set batch=8"


def scnet(line):
    assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(line, message):
    before = contents()
    with pytest.raises(UserError, match=message):
        scnet(line)
    assert contents() == before


@pytest.fixture(scope="module")
def materials(tmp_path_factory):
    root = tmp_path_factory.mktemp("outputs")
    write_demo(root / "data", kind="detection", train=8, val=2, size=64)
    write_demo(root / "other", kind="detection", train=9, val=2, size=64)
    Image.new("RGB", (64, 48), "red").save(root / "photo.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        scnet("prepare data --out prepared")
        scnet(f"train prepared --out model {TRAIN}")
        scnet("evaluate model prepared --results results.json")
    return root


@pytest.fixture(autouse=True)
def workplace(materials, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(materials, tmp_path / "moved"))


@pytest.mark.parametrize(
    "line",
    [
        "predict model photo.png --threshold 0 --json out.json",
        "evaluate model prepared --json out.json",
        "evaluate model prepared --results out.json",
        "score prepared/val.json results.json --json out.json",
        "bench model --seconds 0.01 --json out.json",
        "heatmap model photo.png --out out.png",
        "heatmap model photo.png --out out.webp",
        "compare model model photo.png --out out.jpg",
        "plot --published --out out.pdf",
    ],
)
def test_a_file_replaces_only_an_earlier_one_of_its_kind(line):
    scnet(line)
    scnet(line)
    out = Path(line.split()[-1])
    shutil.copy("prepared/val.json" if out.suffix == ".json" else "photo.png", out)
    assert_refused(line, "is not one of scnet's")


def test_other_results_and_a_runs_metrics_are_kept():
    record = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "score": 1}
    Path("theirs.json").write_text(json.dumps([record]))
    assert_refused("predict model photo.png --json theirs.json", "not one of scnet's results")
    assert_refused("evaluate model prepared --json model/metrics.json", "not one of scnet's")
    assert_refused("bench model --json results.json", "not one of scnet's")


def test_a_model_is_replaced_only_by_its_own_command_or_when_asked():
    same, other = (f"train {source} --out model {TRAIN}" for source in ("prepared", "other"))
    assert_refused(other, "add --overwrite")
    assert_refused(f"{same} --seed 1", "add --overwrite")
    scnet(same)
    scnet(f"{other} --overwrite")
    assert_refused(same, "add --overwrite")


def test_a_model_that_was_edited_or_is_of_unknown_origin_is_kept():
    line, card = f"train prepared --out model {TRAIN}", Path("model/model.json")
    card.write_text(card.read_text().replace("triangle", "wedge"))
    assert_refused(line, "edited since")
    Path("model/.scnet-origin").unlink()
    assert_refused(line, "add --overwrite")


def test_prepared_data_is_replaced_only_from_its_own_source():
    scnet("prepare data --out prepared")
    assert_refused("prepare other --out prepared", "add --overwrite")
    scnet("prepare other --out prepared --overwrite")


def test_an_export_is_replaced_only_from_its_own_model():
    scnet("export model --format onnx --out exported")
    shutil.copytree("model", "second")
    assert_refused("export second --format onnx --out exported", "add --overwrite")
    scnet("export model --format onnx --out exported")


def test_a_second_run_is_refused_until_the_first_is_killed():
    program = """
from pathlib import Path
from scnet.outputs import FileKind, claim_file, claim_folder
with claim_folder(Path("new"), "model.json", Path("data"), overwrite=False):
    with claim_file(Path("out.json"), FileKind.RESULTS):
        input("claimed\\n")
"""
    lines = (
        f"train prepared --out new {TRAIN} --overwrite",
        "predict model photo.png --json out.json",
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as first:
        assert first.stdout.readline().strip() == b"claimed"
        for line in lines:
            assert_refused(line, "Another scnet command is writing")
        first.kill()
    for line in lines:
        scnet(line)
    assert not list(Path().glob(".*"))
