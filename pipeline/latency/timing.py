"""Timing models as they will be deployed: in a process of their own, on the node that is named."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from pipeline.cluster.connection import connected
from pipeline.cluster.model_files import ModelFiles, pack, unpacked
from pipeline.cluster.resources import node_with, on_node
from pipeline.config.params import Timing
from scnet.errors import UserError
from scnet.inference.detector import load
from scnet.inference.latency import Latency, measure_together


def time_models(folders: Sequence[Path], timing: Timing, seconds: float) -> list[Latency]:
    """Times the models in alternation for `seconds`. RuntimeError if the runtime cannot run one."""
    if timing.node is None:
        return _time_in_subprocess(folders, timing.threads, seconds)
    import ray

    models = [pack(folder) for folder in folders]
    with connected():
        task = on_node(node_with(timing.node), _time_copies)
        try:
            return ray.get(task.remote(models, timing.threads, seconds))
        except ray.exceptions.NodeDiedError, ray.exceptions.TaskUnschedulableError:
            raise UserError(
                "The node of timing.node was lost. Run again once it is back."
            ) from None


def _time_copies(
    models: Sequence[ModelFiles], threads: int | None, seconds: float
) -> list[Latency]:
    os.environ.pop("OMP_NUM_THREADS", None)  # Ray set it for a task that reserves no cores
    with ExitStack() as copies:
        folders = [copies.enter_context(unpacked(model)) for model in models]
        return _time_in_subprocess(folders, threads, seconds)


def _time_in_subprocess(
    folders: Sequence[Path], threads: int | None, seconds: float
) -> list[Latency]:
    """In a new process, since the threads of Ray, MLflow and PyTorch would disturb the timing."""
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    command = [sys.executable, "-m", __name__, str(seconds), *map(str, folders)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
    return [Latency(**figures) for figures in json.loads(done.stdout.splitlines()[-1])]


if __name__ == "__main__":
    latencies = measure_together([load(f) for f in sys.argv[2:]], None, float(sys.argv[1]))
    print(json.dumps([asdict(latency) for latency in latencies]))
