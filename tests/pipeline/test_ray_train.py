import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from pipeline.layers import Layers
from pipeline.params import Cluster
from pipeline.ray_train import train_on_ray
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


def test_two_workers_end_with_the_same_weights_even_after_losing_one(dataset, tmp_path):
    tiny = {"model.width": 0.25, "size": 64, "batch": 8, "epochs": 6, "checkpoint_seconds": 0}
    layers = Layers("sc-nano").then(tiny, "")
    run = Run(dataset, layers.spec, layers.recipe)
    reports, killed = [], []

    def kill_a_worker(report):
        reports.append(report)
        if report.step == 2 and not killed:
            ours = family(psutil.Process())
            killed.append(next(p for p in ours if "RayTrainWorker" in " ".join(p.cmdline())))
            killed[0].kill()

    train_on_ray(run, tmp_path / "a model", tmp_path / "a state", Cluster(2), observe=kill_a_worker)
    validated = [report.ranks for report in reports if "weights_sum" in report.ranks[0]]
    first, second = (rank["weights_sum"] for rank in validated[-1])
    assert first == second != validated[0][0]["weights_sum"]
    assert killed
    steps = [report.step for report in reports]
    assert (steps.count(1), steps[-1]) == (1, 12)  # it resumed, and did not start over


def test_a_users_mistake_in_a_worker_comes_back_as_one(dataset, tmp_path):
    layers = Layers("sc-nano").then({"size": 64, "batch": 1}, "")
    run = Run(dataset, layers.spec, layers.recipe)
    with pytest.raises(UserError, match="cannot feed 2 workers"):
        train_on_ray(run, tmp_path / "model", tmp_path / "state", Cluster(2))
    assert not (tmp_path / "model").exists()


def test_it_listens_on_loopback_only_and_ctrl_c_leaves_no_process(dataset, tmp_path):
    options = "--workers 2 --size 64 --minutes 5 --set model.width=0.25 --set checkpoint_seconds=0"
    command = [sys.executable, "-m", "pipeline", "train", dataset, "--out", "m", *options.split()]
    driver = psutil.Popen(command, cwd=tmp_path, start_new_session=True, stderr=subprocess.PIPE)
    try:
        deadline = time.monotonic() + 180
        while not any(path.stat().st_size for path in tmp_path.rglob("reports.jsonl")):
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
