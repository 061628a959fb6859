"""A mixed cluster: a head with many cores, and a node with one core that declares a GPU.

Nothing can compute on that GPU. So each kind of work must reach its node, and say why it stops.
"""

import inspect
import json
import textwrap

import pytest

from scnet.data.demo import write_demo
from scnet.data.prepare import prepare

pytestmark = pytest.mark.slow

REFUSAL = "cannot use the GPU of first"


def drive():
    """Runs on the head. One driver does all the work, since each takes seconds to start."""
    import json
    from pathlib import Path
    from unittest.mock import patch

    import ray
    from ray import tune

    from pipeline.cluster.checks import check_gpus
    from pipeline.cluster.connection import connected
    from pipeline.cluster.ray_predict import predict_on_cluster
    from pipeline.cluster.resources import nodes, trial_resources
    from pipeline.cluster.storage import Storage
    from pipeline.config.params import Cluster, Timing
    from pipeline.latency.timing import time_models
    from pipeline.search.tuner import run_trial
    from pipeline.training.job import TrainingJob
    from pipeline.training.ray_train import train_on_ray
    from scnet.config.run_config import RunConfig
    from scnet.errors import UserError
    from scnet.inference.latency import write_untrained
    from scnet.training.run import Run

    shared, model = Path("/tmp/shared"), Path("model")
    config = RunConfig("sc-nano").then({"model.width": 0.25, "size": 64, "epochs": 1}, "")
    run = Run(shared / "prepared", config.spec, config.recipe)
    write_untrained(model, config.spec, 2, 64, "torch")
    images = sorted((shared / "raw").rglob("*.jpg"))[:3]

    def training():
        train_on_ray([job := TrainingJob.of(run, "run", Storage.at(shared))], Cluster(restarts=0))
        return job.metrics()

    def trial():
        job, workers = TrainingJob.of(run, "trial", Storage.at(shared)), trial_resources(nodes())
        trainable = tune.with_resources(
            lambda config: run_trial(job, workers, 0, private=False),
            {"cpu": workers.cpus, "gpu": workers.gpus},
        )
        tune.Tuner(trainable).fit()
        return job.metrics()

    def timing():
        return time_models([model.absolute()], Timing(node="GPU"), 0.1)[0].median_ms

    def prediction():
        found = predict_on_cluster(model, images, None, None, exact=False)
        return [type(result).__name__ for result in found]

    def unchecked_prediction():
        with patch("pipeline.cluster.ray_predict.check_gpus"):
            return prediction()

    results = {}
    with connected():
        assert ray.cluster_resources()["CPU"] == 5
        for work in (check_gpus, training, trial, timing, prediction, unchecked_prediction):
            try:
                results[work.__name__] = work()
            except UserError as error:
                results[work.__name__] = str(error)
    Path("results.json").write_text(json.dumps(results))


@pytest.fixture(scope="module")
def results(network):
    write_demo(network.shared / "raw", kind="detection", train=8, val=4, size=64)
    prepare(network.shared / "raw", network.shared / "prepared")
    head = network.start_head("--num-cpus 4 --num-gpus 0 --include-dashboard false")
    # There is no GPU 99, so PyTorch finds none even on a machine that has one.
    network.join("first", "--num-cpus 1 --num-gpus 1", CUDA_VISIBLE_DEVICES="99")
    (head.home / "driver.py").write_text(f"{textwrap.dedent(inspect.getsource(drive))}\ndrive()")
    head.run("RAY_ADDRESS=$HEAD:6379 python driver.py")
    return json.loads((head.home / "results.json").read_text())


@pytest.mark.parametrize("work", ["check_gpus", "training", "trial", "prediction"])
def test_work_reaches_the_gpus_node_and_never_falls_back_to_its_cpu(results, work):
    assert REFUSAL in results[work]
    assert "gave up" not in results[work] and "\n" not in results[work]


def test_prediction_asks_for_no_more_cores_than_the_gpus_node_has(results):
    assert results["unchecked_prediction"] == ["Prediction"] * 3


def test_timing_finds_the_node_by_its_gpu(results):
    assert results["timing"] > 0
