"""The manual's cluster, on one machine: a head, two more nodes, MLflow's server and S3."""

import contextlib
import json
import re
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import boto3
import psutil
import pytest
from mlflow import MlflowClient

from scnet.data.demo import write_demo

pytestmark = pytest.mark.slow

SECRET = "a-secret-that-must-not-spread"
CLEAN = "Data and pipelines are up to date"
TINY = {"data.ray": False, "release.format": "onnx", "train.checkpoint_seconds": 1}


@pytest.fixture(scope="module")
def cluster(new_shell):
    shell = new_shell(
        HEAD="127.0.0.1",
        AWS_ACCESS_KEY_ID="key",
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_EC2_METADATA_DISABLED="true",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
        RAY_health_check_period_ms="1000",
        GLOO_SOCKET_IFNAME="lo",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    home, endpoint = shell.folder, f"http://127.0.0.1:{shell.port('s3')}"
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    shell.env |= {
        "AWS_ENDPOINT_URL": endpoint,
        "RAY_TMPDIR": tempfile.mkdtemp(),
    }  # short, for sockets
    head, node, submit, others = shell.blocks("cluster.md")
    token, head, server = head.splitlines()

    def start_node(name, command=None, port=None, cores=1, **variables):
        command = command or f"{node.strip()} --node-ip-address $HEAD --num-cpus {cores}"
        options = f"--block --dashboard-agent-listen-port {shell.port(name)}"
        options += " --object-store-memory 100000000"
        if name == "first":  # the others share the head's folder, as they do by default
            options += " --temp-dir $RAY_TMPDIR/own"
        cache = str(home / name)
        return shell.start(f"{command} {options}", port, home, XDG_CACHE_HOME=cache, **variables)

    def start_server():
        return shell.start(f"{server} --workers 1", 5000, home)

    shell.run(token)
    shell.start(f"moto_server --host $HEAD --port {shell.port('s3')} 2>/dev/null", "s3")
    start_node("head", head, 8265)
    nodes, tracking = [start_node(name) for name in ("first", "second")], start_server()
    s3 = boto3.client("s3", "us-east-1", None, False, None, endpoint, "key", SECRET)
    s3.create_bucket(Bucket="my-bucket")
    shell.wait_for(lambda: "/2.0 CPU" in shell.run("ray status || true"))
    write_demo(home / "cells", kind="detection", train=16, val=8, size=64)
    export, submit, _ = submit.splitlines()
    detach, stop = others.splitlines()
    yield SimpleNamespace(**locals())
    shell.close()
    shutil.rmtree(shell.env["RAY_TMPDIR"], ignore_errors=True)


@pytest.fixture(scope="module")
def new_project(cluster, shrink):
    def make(name, changes):
        cluster.shell.folder = cluster.home
        shutil.copytree(cluster.home / "cells", cluster.home / name / "cells")  # no node has it
        cluster.shell.run(f"scnet init '{name}' --data '{name}/cells'")
        cluster.shell.folder /= name
        shrink(cluster.shell.folder, TINY | changes)
        return cluster.shell.folder

    return make


def progress_of(cluster, name):
    """What the workers of the job with `name` in its path have told the storage."""
    for entry in cluster.s3.list_objects_v2(Bucket="my-bucket", Prefix="cells/state").get(
        "Contents", ()
    ):
        if name in entry["Key"] and entry["Key"].endswith("progress.json"):
            return json.load(cluster.s3.get_object(Bucket="my-bucket", Key=entry["Key"])["Body"])
    return {"start": None, "workers": 0, "history": []}


def kill_driver(cluster, stage):
    for process in (p for started in cluster.shell.started[:2] for p in started.children(True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.cmdline()[-2:] == ["stage", stage] and "python" in process.cmdline()[0]:
                return process.kill()
    raise AssertionError(f"{stage} is not running")


@pytest.fixture(scope="module")
def survived(cluster, new_project):
    """A project that lost its driver twice, a node, and its tracking server for a minute."""
    changes = {"search.trials": 3, "train.epochs": None, "search.trial.epochs": None}
    changes |= {
        "train.minutes": 0.75,
        "search.trial.minutes": 0.2,
    }  # to outlast the faults anywhere
    changes |= {"search.trial.validations": 1, "finalists.count": 1}
    root = new_project("a project", changes | {"cluster.storage": "s3://my-bucket/cells"})
    shell, log, histories = cluster.shell, [], {}

    def run(command, succeeds=True):
        log.append(shell.run(f"{cluster.export}\n{command}", succeeds))

    def checkpoint_of(name, after=None):
        """Waits until a new start of the job has gone beyond `after`."""

        def found():
            job = json.loads((root / ".scnet/job.json").read_text())["job"]
            for path in Path(shell.env["RAY_TMPDIR"]).glob(f"ray/*/logs/job-driver-{job}.log"):
                assert "Error" not in path.read_text(), path.read_text()
            now = progress_of(cluster, name)
            restarted = after is None or now["start"] != after["start"]
            further = len(now["history"]) > (len(after["history"]) + 1 if after else 0)
            return now if restarted and further else None

        return shell.wait_for(found)

    run(cluster.detach)
    first = checkpoint_of("runs")
    kill_driver(cluster, "train")
    run(cluster.stop)
    assert (root / "outputs/backbone/off.json").exists()  # a finished stage comes home

    run(cluster.detach)
    second = checkpoint_of("runs", first)
    shell.kill(cluster.tracking)
    shell.kill(cluster.nodes[1])
    back = time.monotonic() + 60
    third = checkpoint_of("runs", second)
    shell.wait_for(lambda: progress_of(cluster, "runs")["history"][-1]["progress"] == 1)
    histories["train"] = progress_of(cluster, "runs")["history"]
    time.sleep(max(back - time.monotonic(), 0))
    cluster.start_server()

    interrupted = checkpoint_of("trial-02")
    kill_driver(cluster, "search")
    finished = progress_of(cluster, "trial-01")
    run(cluster.submit, succeeds=False)
    run(cluster.submit)
    for trial in ("trial-01", "trial-02", "trial-03"):
        histories[trial] = progress_of(cluster, trial)["history"]
    client = MlflowClient(f"http://127.0.0.1:{shell.port(5000)}")
    return SimpleNamespace(**locals())


def test_the_results_come_home_and_the_models_are_registered(cluster, survived):
    assert CLEAN in cluster.shell.run("dvc status")
    assert "in sync" in cluster.shell.run("dvc status --cloud")
    point = json.loads((survived.root / "reports/frontier.json").read_text())[0]
    assert (survived.root / point["model"] / "model.onnx").is_file()
    cluster.shell.run(f"{cluster.export}\nscnet evaluate {point['uri']} ../cells --json ap.json")
    assert json.loads((survived.root / "ap.json").read_text())["ap"] == pytest.approx(point["ap"])
    for node in ("first", "second"):
        assert list((cluster.home / node).rglob("scnet-dataset.json"))


def test_training_goes_on_from_each_checkpoint_with_the_nodes_that_are_left(survived):
    starts = survived.first, survived.second, survived.third
    assert [start["workers"] for start in starts] == [2, 2, 1]
    for start in starts:
        kept = start["history"][:-1]  # the last may have been on its way
        assert survived.histories["train"][: len(kept)] == kept
    assert survived.histories["train"][-1]["progress"] == 1


def test_a_finished_trial_does_not_run_again_and_the_next_one_resumes(cluster, survived):
    assert progress_of(cluster, "trial-01") == survived.finished
    assert survived.histories["trial-02"][0] == survived.interrupted["history"][0]
    assert "Running stage 'train'" not in survived.log[-1]


def test_mlflow_has_one_run_for_each_with_every_step_once(survived):
    client = survived.client
    runs = client.search_runs([client.get_experiment_by_name("scnet").experiment_id])
    names = Counter(run.info.run_name.partition(" ")[0] for run in runs)
    assert names == Counter([*survived.histories, "search", "finalist"])
    assert {run.info.status for run in runs} == {"FINISHED"}
    for run in runs:
        if history := survived.histories.get(run.info.run_name):
            steps = [point.step for point in client.get_metric_history(run.info.run_id, "loss")]
            assert sorted(steps) == [record["step"] for record in history]


def test_credentials_are_written_nowhere(cluster, survived):
    folders = cluster.home, Path(cluster.shell.env["RAY_TMPDIR"])
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in "".join(survived.log)


def test_with_no_storage_a_job_runs_in_the_projects_folder_and_can_be_stopped(cluster, new_project):
    root = new_project("in place", {"search.trials": 0, "finalists.count": 0})
    cluster.shell.run(f"{cluster.detach}\n{cluster.stop}")
    assert not (root / "reports/frontier.json").exists()
    assert "Running stage 'report'" in cluster.shell.run(cluster.submit)
    assert CLEAN in cluster.shell.run("dvc status")
    assert (root / "mlflow.db").exists()


def test_a_plain_ray_job_runs_the_pipeline(cluster, new_project):
    new_project("plain", {"data.ray": True})
    cluster.shell.kill(cluster.nodes[1])  # it would unpack the job's folder over the head's copy
    cluster.shell.wait_for(lambda: "/1.0 CPU" in cluster.shell.run("ray status"))
    address = f"http://127.0.0.1:{cluster.shell.port(8265)}"
    output = cluster.shell.run(
        f"ray job submit --address {address} --working-dir . -- dvc repro train"
    )
    assert "Wrote the detector" in output


@pytest.mark.parametrize(
    ("changes", "variables", "message"),
    [
        ({"cluster.workers": 9}, {}, "9 workers need as many cores"),
        ({"timing.node": "edge"}, {}, "no node has the resource 'edge'"),
        ({"cluster.storage": "s3://no-bucket"}, {}, "Cannot write to the storage"),
        ({}, {"RAY_ADDRESS": "127.0.0.1:1"}, "Cannot join the Ray cluster"),
    ],
)
def test_the_first_stage_says_what_to_change(cluster, new_project, changes, variables, message):
    new_project(message[:12], changes)
    variables = {"RAY_ADDRESS": f"127.0.0.1:{cluster.shell.port(6379)}"} | variables
    output = cluster.shell.run("scnet stage prepare", False, **variables)
    assert message in output and "Traceback" not in output


def test_a_node_that_cannot_reach_the_storage_is_named(cluster, new_project):
    new_project("locked out", {"cluster.storage": "s3://my-bucket/other"})
    cluster.start_node("third", cores=10, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    cluster.shell.wait_for(lambda: re.search(r"/1\d\.0 CPU", cluster.shell.run("ray status")))
    address = f"127.0.0.1:{cluster.shell.port(6379)}"
    output = cluster.shell.run("scnet stage prepare", False, RAY_ADDRESS=address)
    assert "cannot use cluster.storage" in output
