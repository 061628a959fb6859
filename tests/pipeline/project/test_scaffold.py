import os
import subprocess
import sys
from pathlib import Path

import pytest

import scnet
from pipeline.cli.init import init
from pipeline.project.folder import Project
from pipeline.stages import STAGES
from scnet.config.presets import read_yaml
from scnet.data.demo import write_demo
from scnet.errors import UserError


@pytest.mark.parametrize("minutes", [None, 5])
def test_every_dependency_of_a_new_project_exists_or_comes_from_a_stage(tmp_path, minutes):
    from dvc.repo import Repo

    init(tmp_path / "a project", minutes=minutes)
    with Repo(str(tmp_path / "a project")) as repo:
        stages = repo.index.stages
        made = tuple(out.fs_path for stage in stages for out in stage.outs)
        absent = [d.fs_path for stage in stages for d in stage.deps if not d.exists]
        absent_stages = ("watch",) if minutes else ("watch", "budget")
        assert [stage.name for stage in stages] == [s for s in STAGES if s not in absent_stages]
        assert (repo.config["core"]["analytics"], repo.config["core"]["check_update"]) == (0, 0)
    assert [path for path in absent if not path.startswith(made)] == []


def test_own_data_goes_into_the_settings_and_turns_pretraining_off(tmp_path, monkeypatch):
    (tmp_path / "my: data #1").mkdir()
    monkeypatch.chdir(tmp_path)
    init(tmp_path / "project", data=(tmp_path / "my: data #1").relative_to(tmp_path))
    params = Project(tmp_path / "project").params
    assert params.data.source == tmp_path / "my: data #1"
    assert read_yaml(tmp_path / "project" / params.pretrain.source) == {}


def test_a_large_source_is_not_hashed_and_an_edit_is_still_seen(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.project.scaffold.LOOSE_FILES", 5)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    root, source = tmp_path / "project", tmp_path / "loose"
    write_demo(source, kind="detection", train=6, val=3, size=64)
    init(root, data=source)
    params = root / "params.yaml"
    params.write_text(params.read_text().replace("ray: true", "ray: false"))

    def prepares():
        command = ["dvc", "repro", "prepare"]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
        return "Running stage 'prepare'" in done.stdout

    assert [prepares(), prepares()] == [True, False]
    assert "loose" not in (root / "dvc.lock").read_text()
    labels = source / "train/annotations.json"
    labels.write_text(labels.read_text().replace('"image_id": 1,', '"image_id": 2,', 1))
    assert prepares()


def test_a_users_files_are_never_replaced(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"already has params\.yaml"):
        init(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("option", ["data", "pretrain", "preset"])
def test_a_bad_option_makes_nothing(tmp_path, option):
    with pytest.raises(UserError, match="absent"):
        init(
            tmp_path / "project",
            **{option: "absent" if option == "preset" else tmp_path / "absent"},
        )
    assert not (tmp_path / "project").exists()


def test_init_in_a_clone_renews_the_links_and_keeps_the_settings(tmp_path):
    init(tmp_path)
    (tmp_path / "params.yaml").write_text("name: mine\n")
    link = tmp_path / ".code" / "scnet"
    link.unlink()
    link.symlink_to(tmp_path / "another machine")
    init(tmp_path)
    assert (link / "__init__.py").samefile(scnet.__file__)
    assert Project(tmp_path).params.name == "mine"
