"""The commands with what Windows lacks taken away. That covers what macOS lacks too."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from pipeline.platforms import local_path, make_link, shell_word
from scnet.data.demo import write_demo

# One process runs them all, since imports take most of the time.
COMMANDS = """
import shlex, sys
from pipeline.cli import app
for line in sys.argv[1:]:
    assert not app(shlex.split(line), standalone_mode=False), line

import torch
from scnet.data.augment import Augmentation
from scnet.data.cache import ImageCache
from scnet.data.loader import BatchPlan, DetectionBatches, load_batches
from scnet.data.mixture import match_classes
from scnet.data.shards import Dataset
data, plan = Dataset("prepared"), BatchPlan(0, (range(4),), 64, 1, Augmentation())
images, classes = ImageCache(data.split("train"), 64), match_classes(data.classes, data.classes)
batches = DetectionBatches(images, classes, batch=4, seed=0)
((spawned,),) = load_batches(batches, [plan], processes=1, pinned=False)
assert torch.equal(spawned.images, batches[plan][0].images)
"""


def as_windows(folder, *arguments):
    disguise = {"PYTHONPATH": str(Path(__file__).with_name("disguise")), "DISGUISE": "windows"}
    variables = os.environ | disguise | {"PYTHONWARNDEFAULTENCODING": "1", "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", *arguments]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_from_images_to_an_exports_boxes(tmp_path):
    write_demo(tmp_path / "raw", kind="detection", train=16, val=4, size=64)
    shutil.make_archive(tmp_path / "données", "zip", tmp_path / "raw")
    (tmp_path / "photos").mkdir()
    photo = shutil.copy(next(tmp_path.rglob("*.jpg")), tmp_path / "photos")
    video = cv2.VideoWriter(
        f"{tmp_path}/photos/a.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 5, (64, 64)
    )
    for _ in range(3):
        video.write(cv2.resize(cv2.imread(photo), (64, 64)))
    video.release()
    tiny = "--size 64 --epochs 1 --set model.width=0.25 --set batch=8 --set checkpoint_seconds=0"
    done = as_windows(
        tmp_path,
        COMMANDS,
        *["prepare raw --out prepared"] * 2,  # the second replaces the first
        f"train données.zip --out model {tiny}",
        f"train prepared --out model --from model --overwrite {tiny}",
        "evaluate model données.zip --json metrics.json",
        "export model --format onnx --out exported",
        "export model --format openvino --out exported --overwrite",
        *["predict exported photos --json boxes.json --draw drawn --threshold 0"] * 2,
    )
    assert done.returncode == 0, done.stderr
    assert 0 <= json.loads((tmp_path / "metrics.json").read_text())["ap"] <= 1
    assert json.loads((tmp_path / "boxes.json").read_text())
    assert {path.suffix for path in (tmp_path / "drawn").glob("[!.]*")} == {".jpg", ".mp4"}
    assert not [*tmp_path.rglob("*.partial*"), *tmp_path.rglob("*.replaced")]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import fcntl", "no module fcntl"),
        ("import os; os.fork", "no os.fork"),
        ("import os; os.sched_getaffinity", "sched_getaffinity"),
        ("import multiprocessing as m; m.get_context('forkserver')", "cannot find context"),
        ("open('/proc/cpuinfo', 'rb')", "Only Linux"),
        ("open('a', 'w')", "EncodingWarning"),
        ("import os; os.symlink('a', 'b')", "privilege"),
        ("import os; os.mkdir('a'); f = open('a/b', 'wb'); os.rename('a', 'c')", "in use"),
    ],
)
def test_the_disguise_stops_what_windows_would(tmp_path, code, error):
    assert error in as_windows(tmp_path, f"__name__ = 'scnet.new'\n{code}").stderr


@pytest.mark.parametrize(
    ("location", "path"),
    [
        ("file:///C:/my%20cells/mlartifacts", r"C:\my cells\mlartifacts"),
        ("file://server/share/cells", r"\\server\share\cells"),
        (r"C:\cells", r"C:\cells"),
        ("s3://bucket/cells", None),
        ("mlflow-artifacts:/1/cells", None),
    ],
)
def test_a_drive_letter_is_no_scheme(monkeypatch, location, path):
    monkeypatch.setattr("pipeline.platforms.Path", str)
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        found = local_path(location)
    assert found == path


def test_a_word_is_quoted_for_the_systems_shell(monkeypatch):
    assert shell_word("my cells") == "'my cells'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert [shell_word(r"C:\my cells"), shell_word(r"C:\cells")] == [r'"C:\my cells"', r"C:\cells"]


def test_a_link_is_replaced_and_its_old_target_kept(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
        make_link(tmp_path / "link", Path(name))
    assert [(tmp_path / name / "file").read_text() for name in ("link", "old")] == ["new", "old"]
