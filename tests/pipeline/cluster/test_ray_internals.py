"""If one of these fails after an upgrade of Ray, pipeline/cluster/ray_internals.py must follow."""

import inspect
import socket
import subprocess
import sys
from types import SimpleNamespace

from ray._private import services
from ray._private.node import Node
from ray.train.torch import TorchTrainer
from ray.tune.execution.tune_controller import TrialRunnerWrapper, TuneController
from ray.tune.utils.object_cache import _ObjectCache

from pipeline.cluster import ray_internals


def test_a_private_ray_starts_no_api_server_and_takes_the_loopback_address(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    start = Node.start_api_server
    assert "self.start_api_server(" in inspect.getsource(Node.start_head_processes)
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services.get_node_ip_address)
    with ray_internals.loopback_only():
        assert Node.start_api_server is not start
        assert not services.ray_constants.ENABLE_RAY_CLUSTER
    assert Node.start_api_server is start


def test_a_trainer_loses_its_cleaner_and_takes_our_run_id():
    trainer = TorchTrainer(lambda: None)
    assert "self._create_default_callbacks()" in inspect.getsource(trainer.fit)
    count = len(trainer._create_default_callbacks())
    ray_internals.skip_placement_group_cleaner(trainer)
    assert len(trainer._create_default_callbacks()) == count - 1
    assert trainer.train_run_context.run_id
    ray_internals.set_run_id(trainer, "ours")
    assert trainer.train_run_context.run_id == "ours"


def test_tune_keeps_idle_workers():
    assert "self._actor_cache = _ObjectCache(" in inspect.getsource(TuneController)
    cache = _ObjectCache(may_keep_one=False)
    controller = TrialRunnerWrapper(SimpleNamespace(_actor_cache=cache), None, set(), set())
    ray_internals.keep_idle_workers(controller, SimpleNamespace(placement_group_factory="cpu"), 2)
    assert [cache.cache_object("cpu", worker) for worker in "abc"] == [True, True, False]


def test_the_job_client_gives_up_on_a_dashboard_that_never_answers():
    """In a process of its own, since Ray keeps the first token that it reads."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        call = f"job_client('http://127.0.0.1:{silent.getsockname()[1]}', (0.1, 0.1))"
        command = [sys.executable, "-c", f"from {ray_internals.__name__} import *; {call}"]
        env = {"RAY_AUTH_TOKEN": "a token"}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert "timed out" in done.stderr
