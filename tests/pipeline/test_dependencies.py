"""Edits a copy of the source, and looks at which stages and job keys change."""

import shutil
import subprocess
import sys

import pytest

from pipeline import dependencies
from pipeline.dependencies import stage_dependencies, study_code, training_code
from pipeline.stages import STAGES
from scnet.data.demo import write_demo
from scnet.data.prepare import prepare

KEYS = {"backbone key", "detector key", "study key"}
TRAINING = {"pretrain", "train", "search", "finalists"}


def snapshot():
    dependencies._parse.cache_clear()
    dependencies._files.cache_clear()
    return {stage: stage_dependencies(stage) for stage in STAGES} | {
        "backbone key": training_code("classification"),
        "detector key": training_code("detection"),
        "study key": study_code(),
    }


@pytest.fixture(scope="module")
def before():
    return snapshot()


@pytest.fixture
def changed_by(before, tmp_path):
    """Takes (file, old text, new text) edits. With no old text, the new one is appended."""
    copies = {
        name: shutil.copytree(folder, tmp_path / name, ignore=shutil.ignore_patterns("*.pyc"))
        for name, folder in dependencies.PACKAGES.items()
    }

    def edit(*edits):
        for name, old, new in edits:
            (path := tmp_path / name).parent.mkdir(exist_ok=True)
            text = path.read_text() if path.exists() else ""
            assert old in text
            path.write_text(text.replace(old, new, 1) if old else text + new)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dependencies, "PACKAGES", copies)
            return {name for name, value in snapshot().items() if value != before[name]}

    yield edit
    dependencies._parse.cache_clear()
    dependencies._files.cache_clear()


def code(name):
    return name, "", "EDITED = True\n"


def test_prose_the_heat_maps_and_an_unread_setting_change_nothing(changed_by):
    assert not changed_by(
        ("scnet/training/loop.py", "", "\n\n# A comment.\n"),
        ("scnet/model/conv.py", '"""', '"""Other words. '),
        (
            "scnet/training/recipe.py",
            "    seed: int = 0\n",
            "    seed: int = 0\n    a_b: int = 1\n",
        ),
        code("scnet/evaluation/heatmap.py"),
    )


def test_the_report_and_its_templates_reach_only_the_report(changed_by):
    assert changed_by(("pipeline/report/templates/page.html", "", "<p>")) == {"report"}
    assert changed_by(code("pipeline/report/page.py")) == {"report"}


def test_the_network_reaches_all_training_and_no_preparation(changed_by):
    changed = changed_by(code("scnet/model/sc_block.py"))
    assert changed >= TRAINING | KEYS | {"release"}
    assert not changed & {"prepare", "prepare_pretrain"}


def test_a_new_default_of_a_setting_reaches_all_training(changed_by):
    assert changed_by(("scnet/training/recipe.py", "seed: int = 0", "seed: int = 1")) >= KEYS


def test_the_detection_loss_leaves_pretraining_alone(changed_by):
    changed = changed_by(code("scnet/training/losses.py"))
    assert changed >= {"train", "search", "finalists", "detector key", "study key"}
    assert not changed & {"pretrain", "backbone key"}


def test_an_exported_runtime_reaches_only_what_times_or_releases_it(changed_by):
    changed = changed_by(code("scnet/inference/openvino_runtime.py"))
    assert changed >= {"search", "release", "study key"}
    assert not changed & {"pretrain", "train", "backbone key", "detector key"}


def test_shipped_weights_and_the_drivers_code_rerun_stages_that_then_find_their_jobs(changed_by):
    changed = changed_by(("scnet/pretrained/new.safetensors", "", "weights"))
    assert changed >= TRAINING and not changed & KEYS
    assert not changed_by(code("pipeline/training/ray_train.py"), code("scnet/files.py")) & KEYS


TRAIN = """
import sys
from pathlib import Path
from scnet.model.spec import ModelSpec
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train
train(Run(Path("data"), ModelSpec(width=0.125), Recipe(size=64, epochs=1)), Path("m"), Path("s"))
print(*(name for name in sys.modules if name.startswith("scnet.")))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "stage"), [("classification", "pretrain"), ("detection", "train")]
)
def test_a_real_run_loads_no_module_that_its_stage_leaves_out(task, stage, tmp_path):
    write_demo(tmp_path / "raw", kind=task, train=8, val=4, size=64)
    prepare(tmp_path / "raw", tmp_path / "data")
    command = [sys.executable, "-c", TRAIN]
    loaded = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert f"scnet.training.{task}" in loaded
    assert set(loaded) <= set(stage_dependencies(stage))
