"""Projects that the first release really made, from the repository's history."""

import json
import subprocess
from pathlib import Path

import pytest
from dvc.repo import Repo

from pipeline.cli.init import init
from pipeline.project.folder import TEMPLATE
from scnet.config.presets import read_yaml
from scnet.data.demo import write_demo
from scnet.data.prepare import prepare
from scnet.data.shards import Dataset

RELEASE = "38189a3"
OWN_STAGE = """\
  # Mine.
  count:
    cmd: "ls outputs/dataset > count.txt"
    deps: [outputs/dataset]
    outs: [count.txt]

"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "archive", RELEASE, "--output", folder / "source.tar"]
    if subprocess.run(archive, cwd=Path(__file__).parents[3], capture_output=True).returncode:
        pytest.skip("this copy has no git history")
    subprocess.run(["tar", "-xf", "source.tar"], cwd=folder, check=True)
    return str(folder)


@pytest.fixture
def shell(new_shell, release):
    """In an old project, to which the user has added a stage and a dependency."""
    shell = new_shell()
    shell.run("scnet init old", PYTHONPATH=release)
    shell.folder /= "old"
    text = (shell.folder / "dvc.yaml").read_text()
    assert "/pipeline/job.py" in text
    text = text.replace("  train:\n", f"{OWN_STAGE}  train:\n")
    own = "      - outputs/backbone\n"
    (shell.folder / "dvc.yaml").write_text(text.replace(own, f"{own}      - notes.txt\n"))
    (shell.folder / "notes.txt").write_text("mine")
    return shell


def test_only_the_lists_of_modules_change(shell):
    root = shell.folder
    (root / "conf/recipe/fast.yaml").write_text("lr: 0.5  # mine\n")
    files = [root / "params.yaml", *(root / "conf").rglob("*.yaml")]
    before = [path.read_bytes() for path in files]
    init(root)
    assert [path.read_bytes() for path in files] == before
    text, stages = (root / "dvc.yaml").read_text(), read_yaml(root / "dvc.yaml")["stages"]
    assert OWN_STAGE in text
    stages["train"]["deps"].remove("notes.txt")
    for name, new in read_yaml(TEMPLATE / "dvc.yaml")["stages"].items():
        assert stages[name]["deps"] == new["deps"]
    with Repo(str(root)) as repo:
        assert len(repo.index.graph) == len(stages)
    init(root)
    assert (root / "dvc.yaml").read_text() == text


def test_data_that_is_prepared_again_keeps_its_fingerprint(new_shell, release):
    """Or the project would lose its runs and its study, whose keys hold the fingerprint."""
    root = (shell := new_shell()).folder
    write_demo(root / "raw", kind="detection", train=8, val=4, size=64)
    shell.run("scnet prepare raw --out old", PYTHONPATH=release)
    assert prepare(root / "raw", root / "new").fingerprint == Dataset(root / "old").fingerprint


def test_its_made_validation_split_is_kept(shell, release, shrink):
    """A new split would judge its champion on images that it trained on."""
    root = shell.folder
    write_demo(root / "demo", kind="detection", train=30, val=1, size=64)
    shrink(root, {"data.source": "demo/train", "data.ray": False})
    shell.run("scnet prepare demo/train --out outputs/dataset", PYTHONPATH=release)
    before = set(Dataset(root / "outputs/dataset").split("val").identities)
    shell.run("scnet init . && dvc repro prepare")
    assert set(Dataset(root / "outputs/dataset").split("val").identities) == before
    assert set(prepare(root / "demo/train", root / "fresh").split("val").identities) != before


@pytest.mark.slow
def test_its_models_study_and_registry_go_on(shell, release, shrink):
    root = shell.folder
    for name, kind in (("demo", "detection"), ("demo-classes", "classification")):
        small = f"generate: {{kind: {kind}, train: 16, val: 8, size: 64}}"
        (root / f"conf/data/{name}.yaml").write_text(small)
    tiny = {"data.ray": False, "release.format": "torch", "finalists.count": 0}
    shrink(root, tiny | {"search.trials": 1, "train.checkpoint_seconds": 5})
    shell.run("dvc repro", PYTHONPATH=release)
    root = shell.folder = root.rename(root.with_name("moved"))
    (first,) = json.loads((root / "outputs/search/trials.json").read_text())
    jobs = {path: path.read_bytes() for path in root.glob(".scnet/state/runs/*/progress.json")}

    shrink(root, tiny | {"search.trials": 2})
    output = shell.run("scnet init . && dvc repro && dvc status")
    assert "Continuing a study of 1 trials" in output and "up to date" in output
    kept, _ = json.loads((root / "outputs/search/trials.json").read_text())
    assert kept.items() >= first.items()
    assert {path: path.read_bytes() for path in root.glob(".scnet/state/runs/*/prog*")} == jobs
    assert len(jobs) == 2 and "shards" in (root / "count.txt").read_text()
    shell.run("scnet evaluate models:/scnet/1 outputs/dataset")
