import json
import subprocess
import sys

import pytest

from pipeline.cli.train import train
from scnet.data.demo import write_demo
from scnet.errors import UserError
from scnet.model.card import read_card
from scnet.training import run as loop

TINY = {
    "size": 64,
    "epochs": 2,
    "report": False,
    "changes": ["model.width=0.25", "batch=8", "checkpoint_seconds=0"],
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train") / "data"
    write_demo(folder, kind="detection", train=16, val=4, size=64)
    return folder


def test_an_interrupted_run_leaves_no_model_and_resumes(source, tmp_path, monkeypatch, capsys):
    def interrupt(event):
        raise KeyboardInterrupt

    out, whole = tmp_path / "a model", loop.train
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "train", lambda *given, **more: whole(*given, interrupt, **more))
        train(source, out, **TINY)
    assert not out.exists()
    train(source, out, **TINY)
    assert "Resuming from step 1" in capsys.readouterr().err
    assert json.loads((out / "metrics.json").read_text())["steps"] == 4
    assert list(tmp_path.iterdir()) == [out]


def test_from_keeps_the_parents_network_and_one_worker_needs_no_ray(source, tmp_path):
    train(source, tmp_path / "first", **TINY)
    script = (
        "import sys; from pipeline.cli import app; app(sys.argv[1:], standalone_mode=False); "
        "assert 'ray' not in sys.modules"
    )
    options = [
        "--out",
        "second",
        "--from",
        "first",
        "--size",
        "96",
        "--epochs",
        "0.5",
        "--no-report",
    ]
    subprocess.run(
        [sys.executable, "-c", script, "train", source, *options], cwd=tmp_path, check=True
    )
    card = read_card(tmp_path / "second")
    assert (card.spec.width, card.size) == (0.25, 96)


def test_a_users_folder_is_refused_before_the_data_is_read(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        train(tmp_path / "no data", tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 1, "minutes": 1}, "not both"),
        ({"size": 100}, "multiple of 32"),
        ({"model": "sc-60"}, "no model named"),
        ({"recipe": "slow"}, "no recipe preset"),
        ({"changes": ["model.activaton=mish"]}, "Did you mean 'activation'"),
    ],
)
def test_a_bad_option_is_refused_before_the_data_is_read(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "no data", tmp_path / "out", **options)


def test_fine_tuning_keeps_what_was_set_for_the_parent(source, tmp_path, capsys):
    train(
        source, tmp_path / "first", **TINY | {"changes": [*TINY["changes"], "flip=false", "hue=0"]}
    )
    train(
        source,
        tmp_path / "second",
        start=str(tmp_path / "first"),
        epochs=1,
        report=False,
        changes=["hue=0.1"],
    )
    assert "from first, which gave 32 of 32 layers" in capsys.readouterr().err
    card = read_card(tmp_path / "second")
    assert (card.size, card.mirrored, card.settings["hue"]) == (64, False, 0.1)


@pytest.mark.parametrize(
    ("start", "origin"), [(None, "sc-nano, which gave"), ("scratch", "scratch")]
)
def test_the_default_start_is_the_pretrained_model(source, tmp_path, capsys, start, origin):
    train(source, tmp_path / "model", start=start, **TINY)
    assert f"from {origin}" in capsys.readouterr().err
