import shlex

import pytest
from typer.testing import CliRunner

import scnet
from pipeline.cli import COMMANDS, app


def run(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def test_version_and_short_help():
    assert run("--version").output == f"scnet {scnet.__version__}\n"
    for command in ("", *COMMANDS):
        assert "Usage:" in run(f"{command.replace('_', '-')} -h").stdout


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("train data --out m --imgsz 320", "For --imgsz, use --size."),
        ("train data --out m --batch-size=8", "use --batch."),
        ("train data=d.yaml epochs=3", "use the argument SOURCE. For epochs, use --epochs."),
        ("train data --out m --overwrite lr0=0.01", "use --set lr=VALUE."),
        ("train data --out m --set imgsz=320", "Did you mean 'size'"),
        ("train data --out m --weights last", "use --from."),
        ("predict m a.jpg conf=0.5", "For conf, use --threshold."),
        ("predict --weights m --source a.jpg", "argument MODEL.*argument INPUTS"),
        ("val m data", "scnet evaluate"),
        ("train data --out m --device 0,1", "set workers"),
        ("evaluate sc-nano data --device tpu", "must be cpu, cuda"),
        ("predict sc-nano . --device 99", "is a GPU, and PyTorch finds"),
    ],
)
def test_a_habit_from_another_tool_gets_a_hint(command, hint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.jpg").touch()
    with pytest.raises(scnet.UserError, match=hint):
        run(command)


def test_a_path_with_an_equals_sign_is_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "size=large").mkdir()
    with pytest.raises(scnet.UserError, match="size=large is not a model folder"):
        run("export size=large --out o")
    with pytest.raises(scnet.UserError, match="size=large is not a model folder"):
        run("evaluate size=large data")
