"""Runs a job on Ray Train's workers, and follows it from the driver."""

import math
import signal
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ray.train
from ray.train.torch import TorchTrainer

from pipeline.cluster import Share, connected, is_private, nodes, worker_share
from pipeline.headline import headline
from pipeline.job import Job, Progress, work
from pipeline.params import Cluster
from pipeline.polling import polling
from pipeline.private_trainer import PrivateTrainer
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.files import digest
from scnet.progress import Bar, progress, say
from scnet.training.defaults import extent_of
from scnet.training.run import Run

_SILENT_SECONDS = 180


def train_on_ray(
    job: Job,
    cluster: Cluster,
    title: str = "Training",
    observe: Callable[[Progress], None] = lambda progress: None,
) -> dict[str, Any]:
    """Bring a job to its end, from wherever it stopped, and return its metrics."""
    job.reopen()
    if not job.outcome():
        with connected(), progress(title, 1.0) as bar:
            share = worker_share(nodes(), cluster.workers, most=_most_workers(job.run))
            follower = _Follower(job.progress(), bar)

            def look() -> None:
                follower.check_silence()
                follower.show(now := job.progress())
                observe(now)

            with polling(look):
                fit(job, share, cluster.restarts, private=is_private())
            follower.show(job.progress())
    outcome = job.outcome()
    assert outcome
    if outcome["status"] == "failed":
        raise UserError(outcome["error"])
    return outcome["metrics"]


class _Follower:
    """Tells the user what the workers have written to the store."""

    def __init__(self, earlier: Progress, bar: Bar) -> None:
        self._last, self._bar, self._heard = earlier, bar, time.monotonic()

    def check_silence(self) -> None:
        if time.monotonic() - self._heard > _SILENT_SECONDS:
            say(
                "No word from the workers for a while. They may be validating, waiting for "
                "resources (see `ray status`), or unable to write to the storage."
            )
            self._heard = math.inf

    def show(self, now: Progress) -> None:
        if now == self._last:
            return
        if now.first and (now.start, now.first) != (self._last.start, self._last.first):
            say(f"Resuming from step {now.first}, workers: {now.workers}")
        if now.unsaved and not self._last.unsaved:
            say("A checkpoint could not be saved. Is the storage full? Training goes on.")
        if now.fraction:
            scores = (headline(record.metrics) for record in reversed(now.history))
            self._bar.update(now.fraction, next(filter(None, scores), ""))
        self._last, self._heard = now, time.monotonic()


def fit(job: Job, share: Share, restarts: int, *, private: bool) -> None:
    """Leaves the job with an outcome. On a cluster it makes do with the workers that it can get.

    Ray Train starts and restarts the workers. Their state is the job's, so it stores none.
    """
    count: Any = (1, share.count) if not private and share.count > 1 else share.count
    with tempfile.TemporaryDirectory() as scratch:
        build: Any = partial(PrivateTrainer, folder=Path(scratch)) if private else TorchTrainer
        trainer = build(
            _work,
            train_loop_config={"job": job},
            scaling_config=ray.train.ScalingConfig(
                num_workers=count,
                use_gpu=share.gpus > 0,
                resources_per_worker=share.resources,
            ),
            run_config=ray.train.RunConfig(
                storage_path=scratch, failure_config=ray.train.FailureConfig(max_failures=restarts)
            ),
        )
        # Ray holds a lost driver's workers for three minutes, under its run's id. This takes them.
        object.__setattr__(trainer.train_run_context, "run_id", digest(job.home.url))
        handler = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit()
        except SystemExit:  # Ray Train answers Ctrl-C with exit status 0, which passes for success
            raise KeyboardInterrupt from None
        except ray.train.TrainingFailedError as error:
            if not job.outcome():
                cause = str(error).strip().splitlines()[-1]
                message = f"Training gave up after {restarts} restarts: {cause}"
                job.conclude({"status": "failed", "error": message})
        finally:
            if signal.getsignal(signal.SIGINT) is not handler:
                signal.signal(signal.SIGINT, handler)


def _most_workers(run: Run) -> int:
    """One image of each mini-batch a worker."""
    return max(extent_of(run.recipe, Dataset(run.dataset)).batch // run.recipe.mini_batches, 1)


def _work(config: dict[str, Any]) -> None:
    work(config["job"])
