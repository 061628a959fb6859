import subprocess
import sys

import pytest

from pipeline.cluster.ray_data import prepare_dataset
from scnet.data.demo import write_demo

COMMAND = """
import sys
from pipeline.cli import main
try:
    main()
finally:
    assert not {"ray", "torch"} & set(sys.modules)
"""


def scnet_prepare(*arguments):
    command = [sys.executable, "-c", COMMAND, "prepare", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_small_set_is_summarised_without_ray(tmp_path):
    write_demo(tmp_path / "demo", kind="detection", train=8, val=2, size=64)
    run = scnet_prepare(tmp_path / "demo", "--out", tmp_path / "out", "--size", "128")
    assert run.returncode == 0, run.stderr
    assert all(
        text in run.stdout for text in ("triangle", "At 128 px", "coco layout", "samples.jpg")
    )


def test_a_wrong_path_gives_one_message(tmp_path):
    run = scnet_prepare(tmp_path / "nowhere", "--out", tmp_path / "out")
    assert run.returncode == 1
    assert "does not exist" in run.stderr and len(run.stderr.splitlines()) == 1


@pytest.mark.slow
def test_ray_data_writes_the_same_bytes_as_one_process(tmp_path):
    write_demo(tmp_path / "demo", kind="detection", train=150, val=20, size=64)
    (tmp_path / "demo/train/000007.jpg").write_bytes(b"broken")
    alone = prepare_dataset(tmp_path / "demo", tmp_path / "alone", use_ray=False)
    on_ray = prepare_dataset(tmp_path / "demo", tmp_path / "on_ray", use_ray=True)
    assert len(on_ray.split("train")) == 149
    assert contents(on_ray.path) == contents(alone.path)
