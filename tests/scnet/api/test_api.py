import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import scnet
from pipeline.cli import app
from scnet.data.demo import write_demo
from scnet.inference import converted
from scnet.outputs import ORIGIN

TINY = {"size": np.int64(64), "epochs": 3, "batch": 8, "settings": {"model": {"width": 0.25}}}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api") / "data"
    write_demo(folder, kind="detection", train=16, val=4, size=64)
    return str(folder)


@pytest.fixture(scope="module")
def detector(source, tmp_path_factory):
    return scnet.train(source, out=str(tmp_path_factory.mktemp("api") / "model"), **TINY)


def command(*words):
    return CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).stdout


def test_python_and_the_command_give_the_same_weights_and_figures(source, detector, tmp_path):
    options = "--size 64 --epochs 3 --batch 8 --device cpu --set model.width=0.25 --no-report"
    command("train", source, "--out", out := detector.folder.with_name("same"), *options.split())
    ours, theirs = (folder / "model.safetensors" for folder in (detector.folder, out))
    assert ours.read_bytes() == theirs.read_bytes()
    assert not list(out.glob("*.png"))
    assert (out / ORIGIN).read_bytes() == (detector.folder / ORIGIN).read_bytes()

    result = scnet.evaluate(detector, source, threshold=0.01)
    printed = command("evaluate", out, source, "--threshold", 0.01, "--json", tmp_path / "m.json")
    assert printed == f"{result}\n" and "too few to judge" in printed
    assert json.loads((tmp_path / "m.json").read_text()) == result.figures()


def test_training_leaves_its_curves_and_pictures(detector):
    history = json.loads((detector.folder / "history.json").read_text())
    assert [history["losses"][end]["step"] for end in (0, -1)] == [1, 6]
    assert max(row["ap"] for row in history["validations"]) == detector.card.metrics["ap"]
    for name in ("curves.png", "confusions.png", "mistakes.jpg"):
        assert np.asarray(Image.open(detector.folder / name).convert("RGB")).std() > 10


@pytest.mark.slow
def test_several_workers_train_from_a_script_without_a_guard(source, tmp_path):
    call = f"scnet.train({source!r}, 'model', workers=2, size=64, epochs=1)"
    (tmp_path / "train.py").write_text(f"import scnet\nprint({call}.classes)")
    printed = subprocess.check_output([sys.executable, "train.py"], cwd=tmp_path, text=True)
    assert "triangle" in printed
    assert {"history.json", "mistakes.jpg"} < {path.name for path in (tmp_path / "model").iterdir()}


def test_a_users_picture_is_kept_and_an_old_report_is_not(source, detector, tmp_path):
    out = detector.folder.copy(tmp_path / "model")
    (out / "curves.png").write_text("mine")
    with pytest.raises(scnet.UserError, match="not scnet's"):
        scnet.train(source, out, overwrite=True, **TINY)
    scnet.train(source, out, overwrite=True, report=False, **TINY)
    assert (out / "curves.png").read_text() == "mine" and not (out / "mistakes.jpg").exists()


def test_export_takes_a_detector_but_not_settings_that_it_would_lose(detector, tmp_path):
    for changed in (detector.using(size=128), detector.using(classes=0), detector.using(0.9)):
        with pytest.raises(scnet.UserError, match="this detector has others"):
            scnet.export(changed, tmp_path / "onnx")
    exported = scnet.load(scnet.export(detector, out=str(tmp_path / "onnx"), format="onnx"))
    assert exported.describe() == "ONNX Runtime fp32 at 64 px"


def test_a_trained_folder_predicts_without_pytorch_after_its_first_use(detector):
    script = (
        "import sys, scnet; print(scnet.load(sys.argv[1]).runtime.name, 'torch' in sys.modules)"
    )
    hidden = "import scnet.devices; scnet.devices._DRIVERS = (); "  # as on a machine with no GPU
    scnet.load(detector.folder, device="cpu")
    run = [sys.executable, "-c", hidden + script, detector.folder]
    name, _, has_torch = subprocess.check_output(run, text=True).split()
    assert (name, has_torch) == ("OpenVINO", "False")


def test_a_conversion_follows_the_weights_and_survives_damage(detector, tmp_path, monkeypatch):
    from safetensors.torch import load_file, save_file

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(converted, "KEPT", 1)
    folder, image = detector.folder.copy(tmp_path / "model"), np.zeros((64, 64, 3), np.uint8)

    def best_score(**options):
        return scnet.load(folder, device="cpu", **options)(image, threshold=0).scores[0]

    before, weights = best_score(), load_file(folder / "model.safetensors")
    weights = {k: v + 1 if k.endswith("predictor.bias") else v.clone() for k, v in weights.items()}
    save_file(weights, tmp_path / "new")
    (tmp_path / "new").replace(folder / "model.safetensors")
    assert best_score() == pytest.approx(best_score(exact=True), rel=0.1) != before
    (graph,) = tmp_path.glob("scnet/converted/*/model.xml")
    graph.write_text("cut off")
    assert best_score() == pytest.approx(best_score(exact=True), rel=0.1)


def test_without_a_cache_a_model_still_runs(detector, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert scnet.load(detector.folder, device="cpu").runtime.name == "PyTorch fp32"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scnet.train("none", "out", imgsz=64), "Did you mean 'size'"),
        (lambda: scnet.train("none", "out", weights="last"), "Did you mean 'from_'"),
        (lambda: scnet.train("none", "out", epochs="3"), "epochs must be a number"),
        (lambda: scnet.train("none", "out", workers=2, device="cpu"), "one worker"),
        (lambda: scnet.evaluate("sc-nano", "none", conf=0.5), "Did you mean 'threshold'"),
        (lambda: scnet.export("sc-nano", "out", int8=True), "dataset to calibrate on"),
        (lambda: scnet.load("models:/nameless"), "must be models:/NAME@ALIAS"),
    ],
)
def test_a_mistake_is_refused_before_any_work(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(scnet.UserError, match=message):
        call()
    assert not list(tmp_path.iterdir())
