import pytest

from scnet.errors import UserError
from scnet.files import check_output_file, staged_folder, write_json


def write_model(out, note):
    with staged_folder(out) as folder:
        write_json(folder / "model.json", {"format_version": 1, "note": note})


def test_a_failure_keeps_the_earlier_output_and_leaves_nothing_else(tmp_path):
    write_model(tmp_path / "out", "first")
    with pytest.raises(RuntimeError), staged_folder(tmp_path / "out") as folder:
        (folder / "model.json").write_text("half")
        raise RuntimeError
    assert "first" in (tmp_path / "out/model.json").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_replacing_an_output_keeps_what_the_user_put_there(tmp_path):
    write_model(tmp_path / "out", "first")
    (tmp_path / "out/notes.txt").write_text("mine")
    write_model(tmp_path / "out", "second")
    assert "second" in (tmp_path / "out/model.json").read_text()
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("new_in_place", [False, True])
def test_a_kill_while_replacing_loses_nothing(tmp_path, new_in_place):
    write_model(tmp_path / "out", "first")
    (tmp_path / "out/notes.txt").write_text("mine")
    (tmp_path / "out").rename(tmp_path / ".out.replaced")
    if new_in_place:
        write_json(tmp_path / "out/model.json", {"format_version": 1})
    write_model(tmp_path / "out", "third")
    assert "third" in (tmp_path / "out/model.json").read_text()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model.json", "notes.txt", "out"]


def test_the_current_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="inside it"):
        write_model(tmp_path, "here")


def test_an_output_file_never_replaces_an_input(tmp_path):
    with pytest.raises(UserError, match="one of the inputs"):
        check_output_file(tmp_path / "data/val.json", None, tmp_path / "data")


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_a_folder_that_is_not_ours_is_refused(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="holds other files"):
        write_model(tmp_path, "ours")
    assert (tmp_path / name).read_text() == "{}"
