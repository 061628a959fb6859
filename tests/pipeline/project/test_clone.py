import pytest

from pipeline.cli.init import init
from pipeline.experiments import link_from_home
from pipeline.project.absent_sources import check_frozen
from pipeline.project.datasets import read_sources
from pipeline.project.folder import Project
from pipeline.project.shared_state import restore_state, write_state
from scnet.errors import UserError
from scnet.files import write_json


def test_a_stage_is_frozen_only_while_its_prepared_source_is_absent(tmp_path):
    root, source = tmp_path / "project", tmp_path / "project/data/images"
    source.mkdir(parents=True)
    init(root, data=source)
    stages = (root / "dvc.yaml").read_text()

    def is_frozen():
        init(root)
        return Project(root).stages["prepare"].get("frozen", False)

    source.rmdir()
    assert not is_frozen()  # nothing was prepared, so this is a mistake and no clone
    params = {"params.yaml": {"data": {"source": "data/images"}}}
    write_json(root / "dvc.lock", {"schema": "2.0", "stages": {"prepare": {"params": params}}})
    assert is_frozen()
    check_frozen(Project(root), "train")
    assert read_sources(Project(root))["pretrain"].is_none

    source.with_suffix(".dvc").touch()  # `dvc pull` will bring it
    with pytest.raises(UserError, match=r"Run `scnet init \.`"):
        check_frozen(Project(root), "train")
    assert not is_frozen()
    assert (root / "dvc.yaml").read_text() == stages


@pytest.mark.parametrize("source", ["data/images", "../images"])
def test_a_temporary_copy_finds_a_relative_source(tmp_path, monkeypatch, source):
    home = tmp_path / "project"
    (copy := home / ".dvc/tmp/exps/tmp1").mkdir(parents=True)
    write_json(home / source / "labels.json", [])
    monkeypatch.setenv("DVC_ROOT", str(home))
    link_from_home(copy, source)
    assert (copy / source / "labels.json").samefile(home / source / "labels.json")
    assert Project(copy).log.is_relative_to(home / ".scnet")
    assert Project(tmp_path / "another").home == tmp_path / "another"


@pytest.mark.parametrize(
    ("ours", "result"), [(None, "ab"), ("a", "ab"), ("x", "x"), ("abc", "abc")]
)
def test_a_pulled_study_is_taken_only_if_it_loses_no_trial_of_ours(tmp_path, ours, result):
    def study(lrs):
        trials = [{"name": f"trial-{i}", "settings": {"lr": lr}} for i, lr in enumerate(lrs)]
        return {"identity": "same", "trials": trials}

    write_json(tmp_path / "params.yaml", {"name": "cells"})
    write_json(tmp_path / "dvc.yaml", {})
    project = Project(tmp_path)
    write_state(project.search, project.storage, {}, ("s/study.json", study("ab")))
    stored = project.storage.state / "s/study.json"
    if ours:
        stored.write_json(study(ours))
    restore_state(project)
    assert stored.read_json() == study(result)

    project.storage.state.remove()  # as the manual says, to train again
    restore_state(project)
    assert stored.read() is None
