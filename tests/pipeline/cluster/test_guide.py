"""The manual's cluster on hosts that are apart: a laptop, an S3 server, a head and its nodes."""

import json
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient
from safetensors import safe_open

from scnet.data.demo import write_demo

pytestmark = pytest.mark.slow

SECRET = "a-secret-that-must-not-spread"
CLEAN = "Data and pipelines are up to date"
TINY = {"data.ray": False, "release.format": "onnx", "release.int8": False}
STORAGE = {"cluster.storage": "s3://my-bucket/cells"}
# Curl has a key of its own, since a command line is not a place for the secret.
S3 = "curl -s --aws-sigv4 aws:amz:us-east-1:s3 --user a:b $AWS_ENDPOINT_URL/my-bucket"


@pytest.fixture(scope="module")
def cluster(network):
    """It has no workers yet."""
    network.variables = {
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": "http://storage:9000",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    storage = network.host("storage")
    storage.start(f"moto_server --host {storage.address} --port 9000 2>/dev/null")
    head = network.start_head()
    laptop, nodes = network.host("laptop"), []
    (*_, variables, _, server), _, (export, submit, _), (detach, stop) = network.manual

    def start_server():
        head.start(f"{variables}\n{server}")

    def wait_for_server():
        network.wait_for(lambda: laptop.run("curl -s $HEAD:5000/health", None) == "OK")

    start_server()
    write_demo(network.folder / "cells", kind="detection", train=16, val=8, size=64)
    wait_for_server()
    laptop.run(f"{S3} --fail --request PUT")
    return SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def new_project(cluster, shrink):
    """Makes a project on the laptop. Returns its folder, and a function to run commands there."""

    def make(name, changes, shared=False):
        root = (cluster.network.shared if shared else cluster.laptop.home) / name
        place = f"/tmp/shared/{name}" if shared else name
        shutil.copytree(cluster.network.folder / "cells", root / "cells")
        cluster.laptop.run(f"scnet init '{place}' --data '{place}/cells'")
        shrink(root, TINY | changes)

        def run(script, succeeds=True):
            return cluster.laptop.run(f"cd '{place}'\n{cluster.export}\n{script}", succeeds)

        return root, run

    return make


def progress_of(cluster, name):
    """What the workers of the job with `name` in its path have told the storage."""
    listing = cluster.laptop.run(f"{S3}?prefix=cells/state")
    for key in re.findall(f"<Key>([^<]*{name}[^<]*)/progress.json</Key>", listing):
        return json.loads(cluster.laptop.run(f"{S3}/{key}/progress.json")) | {"key": key}
    return {"start": None, "workers": 0, "first": None, "history": []}


def position_of(checkpoint):
    with safe_open(checkpoint, "np") as file:
        return json.loads(file.metadata()["scnet"])["position"]


def latest_step(node):
    """Of the checkpoints on a node's own disk, where stopped workers have left theirs too."""
    return max(position_of(path)["step"] for path in node.disk.glob("tmp*/checkpoint.safetensors"))


@pytest.fixture(scope="module")
def survived(cluster, new_project):
    """A run that waits for its first node and gains a second. It then loses its main worker to the
    network, its tracking server and its driver."""
    changes = {"train.epochs": None, "train.minutes": 1.5, "train.checkpoint_seconds": 5}
    changes |= {"train.validations": 1, "search.trials": 2, "finalists.count": 1}
    root, run = new_project("a project", changes | STORAGE)
    network, head, laptop, starts = cluster.network, cluster.head, cluster.laptop, []

    def job_log():
        logs = (head.disk / "ray").glob("session_2*/logs/job-driver-*.log")
        return "".join(path.read_text() for path in logs)

    def restarted(workers=1):
        assert "Error" not in job_log(), job_log()
        now = progress_of(cluster, "runs")
        new = now["start"] not in [start["start"] for start in starts]
        return now if new and now["first"] is not None and now["workers"] == workers else None

    def stored_step():
        key = f"{starts[0]['key']}/checkpoint.safetensors"
        laptop.run(f"{S3}/{key} --fail --output checkpoint")
        return position_of(laptop.home / "checkpoint")["step"]

    run(cluster.detach)
    network.wait_for(lambda: "Waiting up to 15 minutes for more nodes" in job_log())
    cluster.nodes.append(network.join("first"))
    starts.append(network.wait_for(restarted))
    cluster.nodes.append(network.join("second"))
    starts.append(network.wait_for(lambda: restarted(workers=2)))

    network.wait_for(lambda: stored_step() > starts[-1]["first"])
    main = max(cluster.nodes, key=latest_step)
    main.cut_off()
    head.kill("mlflow", "server")
    starts.append(network.wait_for(restarted))
    cut_at = latest_step(main)
    cluster.nodes.remove(main)
    main.power_off()

    network.wait_for(lambda: stored_step() > starts[-1]["first"])
    head.kill("stage", "train")
    cluster.start_server()
    log = run(cluster.submit, succeeds=False)
    came_home = (root / "outputs/backbone/off.json").exists()
    cluster.wait_for_server()
    log += run(cluster.submit)
    starts.append(progress_of(cluster, "runs"))
    return SimpleNamespace(**locals())


@pytest.fixture
def node(cluster):
    if not cluster.nodes:
        cluster.nodes.append(cluster.network.join("first"))


def test_the_hosts_are_apart(cluster, survived):
    (node,) = cluster.nodes
    assert node.run("getent hosts $(hostname)").split() == ["127.0.1.1", node.name]
    node.run(f"test ! -e /tmp/laptop && test ! -e '{survived.root}'")
    assert list(node.home.glob(".cache/**/scnet-dataset.json"))


def test_the_results_come_home_and_the_models_are_registered(survived):
    assert survived.came_home  # a finished stage of the job that failed
    assert CLEAN in survived.run("dvc status")
    assert "in sync" in survived.run("dvc status --cloud")
    point = json.loads((survived.root / "reports/frontier.json").read_text())[0]
    assert (survived.root / point["model"] / "model.onnx").is_file()
    by_name = "MLFLOW_TRACKING_URI=http://head:5000"
    survived.run(f"{by_name} scnet evaluate {point['uri']} cells --json ap.json")
    assert json.loads((survived.root / "ap.json").read_text())["ap"] == pytest.approx(point["ap"])


def test_training_goes_on_from_each_checkpoint_with_the_nodes_that_there_are(survived):
    assert [start["workers"] for start in survived.starts] == [1, 2, 1, 1]
    steps = [start["first"] for start in survived.starts]
    assert 0 == steps[0] < steps[1] < steps[2] < steps[3]
    assert survived.starts[-1]["history"][-1]["progress"] == 1


def test_a_host_that_is_cut_off_takes_less_than_one_checkpoint_interval_with_it(survived):
    """The run goes on from the last checkpoint that the lost host wrote to its own disk."""
    assert survived.starts[2]["first"] == survived.cut_at


def test_mlflow_has_one_run_for_each_with_every_step_once(cluster, survived):
    client = MlflowClient(f"sqlite:///{cluster.head.home}/runs.db")
    runs = client.search_runs([client.get_experiment_by_name("scnet").experiment_id])
    assert set(Counter(run.info.run_name for run in runs).values()) == {1}
    assert {run.info.status for run in runs} == {"FINISHED"}
    (train,) = [run.info.run_id for run in runs if run.info.run_name == "train"]
    steps = [point.step for point in client.get_metric_history(train, "loss")]
    assert sorted(steps) == [record["step"] for record in survived.starts[-1]["history"]]


def test_credentials_are_written_nowhere(cluster, survived):
    files = [path for path in cluster.network.folder.rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in survived.log


@pytest.mark.usefixtures("node")
def test_with_no_storage_a_job_runs_in_a_shared_folder_and_can_be_stopped(cluster, new_project):
    root, run = new_project("in place", {"search.trials": 0, "finalists.count": 0}, shared=True)
    run(f"{cluster.detach}\n{cluster.stop}")
    assert not (root / "reports/frontier.json").exists()
    assert "Running stage 'report'" in run(cluster.submit)
    assert CLEAN in run("dvc status")


@pytest.mark.usefixtures("node")
def test_a_plain_ray_job_runs_the_pipeline(new_project):
    _, run = new_project("plain", {"data.ray": True, "cluster.storage": "s3://my-bucket/plain"})
    output = run("ray job submit --address http://$HEAD:8265 --working-dir . -- dvc repro prepare")
    assert "Wrote the dataset" in output


@pytest.fixture(scope="module")
def refusal(cluster, new_project, shrink):
    """What the first stage says on the head, about a project with `changes`."""
    root, _ = new_project("refused", {"cluster.wait_minutes": 0.01}, shared=True)
    shutil.copytree(root, own := cluster.head.home / "refused", symlinks=True)

    def run(changes, variables=""):
        shutil.copy(root / "params.yaml", own)
        shrink(own, changes)
        command = f"cd refused; RAY_ADDRESS=$HEAD:6379 {variables} scnet stage prepare"
        output = cluster.head.run(command, succeeds=False)
        assert "Traceback" not in output
        return output

    return run


@pytest.mark.usefixtures("node")
@pytest.mark.parametrize(
    ("changes", "variables", "message"),
    [
        ({"cluster.workers": 9}, "", "9 workers need as many cores.*Waited 0.01 minutes"),
        ({"timing.node": "edge"}, "", "no node has the resource 'edge'"),
        ({}, "", "does not share the folder /tmp/head/refused"),
        ({"cluster.storage": "s3://no-bucket"}, "", "Cannot write to the storage"),
        ({}, "RAY_ADDRESS=$HEAD:1", "Cannot join the Ray cluster"),
        ({}, "MLFLOW_TRACKING_URI=http://tracking:5000", "Invalid Host.*Add tracking:5000 to the"),
    ],
)
def test_the_first_stage_says_what_to_change(refusal, changes, variables, message):
    assert re.search(message, refusal(changes, variables))


def test_a_node_that_cannot_reach_the_storage_is_named(cluster, refusal):
    third = cluster.network.join("third", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    assert re.search(f"{third.address}.* cannot use cluster.storage", refusal(STORAGE))
