"""What starting, Ray Train and checkpoints add to the loop: python -m benchmarks.overheads"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.harness import Figures, case, isolated, source
from benchmarks.starts import run_of
from pipeline import logs
from pipeline.cluster.storage import Storage
from pipeline.config.params import Cluster
from pipeline.training.job import TrainingJob
from scnet.training.run import Event, train

TURNS = 2
RUN = {"size": 256, "minutes": 0.3, "validations": 1}


def _rate(metrics: Figures) -> Figures:
    return {"per_second": metrics["images"] / metrics["seconds"]}


def _plain() -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        return _rate(train(run_of("bccd", RUN), Path(scratch, "model"), Path(scratch, "state")))


def _on_ray() -> Figures:
    from pipeline.training.ray_train import train_on_ray

    logs.log_to(logs.user_log())
    with tempfile.TemporaryDirectory() as scratch:
        started = time.monotonic()
        job = TrainingJob.of(run_of("bccd", RUN), "job", Storage.at(Path(scratch)))
        train_on_ray([job], Cluster(1))
        metrics = job.metrics()
        return _rate(metrics) | {"around": time.monotonic() - started - metrics["seconds"]}


def ray_train() -> Figures:
    """Images a second, in turns."""
    turns = [(isolated(_plain), isolated(_on_ray)) for _ in range(TURNS)]
    plain, ray = ([round(turn[side]["per_second"]) for turn in turns] for side in (0, 1))
    around = round(statistics.mean(turn[1]["around"] for turn in turns), 1)
    return {"plain": plain, "ray": ray, "share": round(sum(ray) / sum(plain), 3), "start": around}


def checkpoints_and_memory() -> Figures:
    """The time of each save, and the memory at each, over a run at 640 px and batch 16."""
    from scnet.training.state import Checkpoint

    saves, memory, save = [], [], Checkpoint.save

    def timed(state: Checkpoint, folder: Path) -> None:
        started = time.perf_counter()
        save(state, folder)
        saves.append(time.perf_counter() - started)

    def observe(event: Event) -> None:
        memory.append(psutil.Process().memory_info().rss >> 20)

    Checkpoint.save = timed  # type: ignore[method-assign, assignment]
    settings = {"size": 640, "batch": 16, "minutes": 1, "checkpoint_seconds": 6, "window": 1}
    with tempfile.TemporaryDirectory() as scratch:
        train(run_of("bccd", settings), Path(scratch, "model"), Path(scratch, "state"), observe)
    return {"save_ms": round(1000 * statistics.median(saves)), "memory_mib": memory}


def first_step() -> Figures:
    """From starting `scnet train` on unprepared data to the checkpoint of its first step."""
    seconds = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as scratch:
            command = ["env", f"XDG_CACHE_HOME={scratch}", sys.executable, "-m", "pipeline"]
            options = ["--out", f"{scratch}/model", "--set", "checkpoint_seconds=0"]
            started = time.monotonic()
            with subprocess.Popen([*command, "train", source("bccd"), *options]) as process:
                while not any(Path(scratch).glob(".model.resume/*/checkpoint.*")):
                    assert process.poll() is None
                    time.sleep(0.05)
                seconds.append(round(time.monotonic() - started, 1))
                process.kill()
    return {"seconds": seconds}


if __name__ == "__main__":
    case("overhead-first-step", first_step)
    case("overhead-checkpoints", partial(isolated, checkpoints_and_memory))
    case("overhead-ray-train", ray_train)
