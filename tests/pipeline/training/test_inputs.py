import shutil
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest

from pipeline.cluster.storage import Storage, StoragePath
from pipeline.training import inputs
from pipeline.training.job import TrainingJob, run_job
from scnet.config.run_config import RunConfig
from scnet.data.demo import write_demo
from scnet.data.prepare import prepare
from scnet.training.run import Run


@pytest.fixture
def run(tmp_path, monkeypatch):
    """It names its data and its backbone relative to the project's folder."""
    import timm
    from timm.models import save_for_hf

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    save_for_hf(timm.create_model("test_resnet"), "weights", safe_serialization=True)
    write_demo(Path("raw"), kind="detection", train=4, val=2, size=64)
    prepare(Path("raw"), Path("prepared"))
    tiny = {"model.backbone": "weights", "model.width": 0.25, "size": 64, "batch": 4, "epochs": 1}
    config = RunConfig("sc-nano").then(tiny, "")
    return Run(Path("prepared"), config.spec, config.recipe)


@pytest.mark.parametrize("shared", [True, False], ids=["a shared disk", "a disk of its own"])
def test_a_timm_folder_reaches_a_worker_that_starts_elsewhere(run, tmp_path, monkeypatch, shared):
    storage = Storage.at(tmp_path / "state")
    if not shared:
        storage = replace(storage, inputs=StoragePath(str(tmp_path / "inputs")))
    job = TrainingJob.of(run, "job", storage)
    monkeypatch.chdir(tmp_path)
    if not shared:
        shutil.rmtree("project")
    run_job(job)
    assert job.metrics()["steps"] == 1
    assert "with the backbone" in job.progress().notes


def test_workers_keep_answering_each_other_while_one_downloads(run, monkeypatch):
    """So none waits in one collective call for long enough to time out."""
    monkeypatch.setattr(inputs, "_ASK_SECONDS", 0.01)
    asked, answered_thrice = [], Event()

    class SlowCopy:
        def cached(self, name):
            assert answered_thrice.wait(60)
            return Path("copy")

    class Group:
        def gather(self, ready):
            asked.append(ready)
            if len(asked) == 3:
                answered_thrice.set()
            return [ready, asked.count(True) > 1]  # the other worker is later still

    assert inputs.fetch_inputs(run, {run.dataset: SlowCopy()}, Group()).dataset == Path("copy")
    assert asked[:3] == [False] * 3 and asked[-2:] == [True] * 2
