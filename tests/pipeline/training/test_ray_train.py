import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pipeline.cluster.connection import connected
from pipeline.cluster.storage import Storage
from pipeline.config.params import Cluster
from pipeline.training.job import TrainingJob
from pipeline.training.ray_train import train_on_ray
from scnet.config.run_config import RunConfig
from scnet.data.demo import write_demo
from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.training.run import Run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    write_demo(folder / "raw", kind="detection", train=16, val=4, size=64)
    return prepare(folder / "raw", folder / "prepared").path


def family(process):
    return process.children(recursive=True)


def job_of(dataset, folder, **settings):
    tiny = {"model.width": 0.25, "size": 64, "batch": 8, "checkpoint_seconds": 0}
    config = RunConfig("sc-nano").then(tiny | settings, "")
    return TrainingJob.of(Run(dataset, config.spec, config.recipe), "a job", Storage.at(folder))


def test_two_workers_that_lose_one_end_with_the_weights_of_an_unbroken_run(
    dataset, tmp_path, capsys
):
    broken, whole = (job_of(dataset, tmp_path / name, epochs=15) for name in ("broken", "whole"))

    def kill_a_worker():
        for _ in range(6000):
            if (broken.folder / "checkpoint.safetensors").path.exists():
                break
            time.sleep(0.02)
        next(p for p in family(psutil.Process()) if p.name().startswith("ray::RayTrainW")).kill()

    with connected(), ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill_a_worker)
        train_on_ray([broken], Cluster(2))
        killed.result()
        train_on_ray([whole], Cluster(2))
    assert capsys.readouterr().err.count("Resuming from step") == 1
    assert [record.step for record in broken.progress().history] == [*range(1, 31)]
    first, second = ((job.folder / "model/model.safetensors").read() for job in (broken, whole))
    assert first == second is not None


def test_jobs_side_by_side_each_learn_alone_and_outlive_one_that_fails(dataset, tmp_path):
    changes = [{"seed": 0}, {"seed": 1}, {"lr": 1e30}, {"seed": 0}]
    jobs = [job_of(dataset, tmp_path / str(i), epochs=3, **own) for i, own in enumerate(changes)]
    train_on_ray(jobs, Cluster())
    with pytest.raises(UserError, match="stopped being a number"):
        jobs.pop(2).metrics()
    first, other, twin = ((job.folder / "model/model.safetensors").read() for job in jobs)
    assert first == twin != other


def test_a_job_that_kills_its_worker_takes_no_other_with_it(dataset, tmp_path):
    driver = os.getpid()

    class Fatal(TrainingJob):
        def progress(self):
            return super().progress() if os.getpid() == driver else os._exit(1)

    first, other = (job_of(dataset, tmp_path / name, epochs=10) for name in "ab")
    train_on_ray([Fatal(first.run, first.folder), other], Cluster(restarts=0))
    assert other.metrics()["steps"] == 20
    with pytest.raises(UserError, match="gave up after 0 restarts"):
        first.metrics()


def test_a_users_mistake_in_a_worker_comes_back_as_one(dataset, tmp_path):
    train_on_ray([job := job_of(dataset, tmp_path, batch=1)], Cluster(2, restarts=0))
    with pytest.raises(UserError, match="cannot feed 2 workers"):
        job.metrics()


def test_it_listens_on_loopback_only_and_ctrl_c_leaves_no_process(dataset, tmp_path):
    options = "--workers 2 --size 64 --minutes 5 --set model.width=0.25 --set checkpoint_seconds=0"
    command = [sys.executable, "-m", "pipeline", "train", dataset, "--out", "m", *options.split()]
    driver = psutil.Popen(command, cwd=tmp_path, start_new_session=True, stderr=subprocess.PIPE)
    try:
        deadline = time.monotonic() + 180
        while not any(tmp_path.rglob("checkpoint.safetensors")):
            assert driver.poll() is None and time.monotonic() < deadline
            time.sleep(0.5)
        processes, listening = [driver, *family(driver)], set()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                sockets = [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
                listening |= {(c.laddr.ip.removeprefix("::ffff:"), process.name()) for c in sockets}
    finally:
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
    output = driver.communicate(timeout=60)[1]
    assert driver.returncode != 0
    assert b"Traceback" not in output
    assert not (tmp_path / "m").exists()
    _, left = psutil.wait_procs(processes, timeout=20)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
    assert {address for address, _ in listening} == {"127.0.0.1"}, listening
