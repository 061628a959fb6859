"""Runs jobs on Ray Train's workers, and monitors them from the driver."""

import math
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray.train
from ray.train.torch import TorchTrainer

from pipeline.cluster.connection import connected, is_private
from pipeline.cluster.failures import user_error_in
from pipeline.cluster.ray_internals import set_run_id, skip_placement_group_cleaner
from pipeline.cluster.resources import WorkerResources, nodes, trial_resources, worker_resources
from pipeline.cluster.waiting import wait_for_nodes
from pipeline.config.params import Cluster
from pipeline.training.job import JobProgress, TrainingJob, failure_recorded, run_job
from pipeline.training.polling import polling
from pipeline.training.rendezvous import Rendezvous
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.files import digest
from scnet.progress import Bar, progress, say
from scnet.training.defaults import run_size_of
from scnet.training.headline import headline
from scnet.training.run import Run

_SILENT_SECONDS = 180
# Ray Train sees a new node up to 20 s after we do, so a run that paused for it may start without.
_RESIZE_SECONDS = 5


def train_on_ray(
    jobs: Sequence[TrainingJob],
    cluster: Cluster,
    title: str = "Training",
    observe: Callable[[TrainingJob, JobProgress], None] = lambda job, progress: None,
) -> None:
    """Run each job to its end, resuming from its checkpoint if it has one.

    Synchronising gradients costs time. So if there are enough jobs to fill the cluster, they run
    concurrently with one worker each. Otherwise they run in sequence, each on all the workers.
    """
    for job in jobs:
        job.reopen()
    if left := [job for job in jobs if not job.outcome()]:
        with connected(), progress(title, len(left)) as bar:
            monitor = _Monitor(left, bar, observe)
            with polling(monitor.poll):
                if workers := _side_by_side(len(jobs), cluster):
                    workers = replace(workers, count=min(workers.count, len(left)))
                    with suppress(UserError):  # out of shared restarts: retried one by one below
                        fit(jobs, workers, cluster.restarts, private=is_private(), separate=True)
                for job in left:
                    while not job.outcome():
                        _with_all_workers(job, cluster)
            monitor.poll()


def _with_all_workers(job: TrainingJob, cluster: Cluster) -> None:
    """Train until the job ends, or until new nodes have room for more workers than it asked for."""
    most, private = _most_workers(job.run), is_private()
    workers = wait_for_nodes(
        lambda: worker_resources(nodes(), cluster.workers, most), cluster.wait_minutes
    )
    outgrown = partial(_has_room_for_more, workers, cluster.workers or most)
    try:
        fit([job], workers, cluster.restarts, private=private, pauses=outgrown)
    except UserError as error:  # the other jobs still run
        job.conclude({"status": "failed", "error": str(error)})


def _has_room_for_more(workers: WorkerResources, most: int) -> bool:
    """Ray Train grows a run only up to the workers that it asked for at its start.

    Asking for more than the cluster has would make an autoscaler add every node that it may.
    """
    now = worker_resources(nodes(), None, most)
    return (now.gpus, now.count) > (workers.gpus, workers.count)  # a first GPU is worth a restart


def _side_by_side(jobs: int, cluster: Cluster) -> WorkerResources | None:
    if jobs == 1 or cluster.workers or cluster.trial_workers > 1:
        return None
    workers = trial_resources(nodes())
    return workers if jobs >= workers.count else None


class _Monitor:
    """Reads the jobs' progress from the storage, shows it, and passes it to `observe`."""

    def __init__(
        self,
        jobs: Sequence[TrainingJob],
        bar: Bar,
        observe: Callable[[TrainingJob, JobProgress], None],
    ) -> None:
        self._jobs, self._bar, self._observe = jobs, bar, observe
        self._last, self._heard = [job.progress() for job in jobs], time.monotonic()

    def poll(self) -> None:
        if time.monotonic() - self._heard > _SILENT_SECONDS:
            say(
                "No word from the workers for a while. They may be computing features, "
                "validating, waiting for resources (see `ray status`), or unable to write to the "
                "storage."
            )
            self._heard = math.inf
        for place, job in enumerate(self._jobs):
            last, self._last[place] = self._last[place], job.progress()
            if self._last[place] != last:
                self._show(self._last[place], last)
        for job, now in zip(self._jobs, self._last, strict=True):
            if now.start:
                self._observe(job, now)

    def _show(self, now: JobProgress, last: JobProgress) -> None:
        if now.notes != last.notes and now.notes:
            say(now.notes)
        if now.first and (now.start, now.first) != (last.start, last.first):
            say(f"Resuming from step {now.first}, workers: {now.workers}")
        if now.unsaved and not last.unsaved:
            say("A checkpoint could not be saved. Is the storage full? Training goes on.")
        if now.fraction:
            scores = (headline(record.metrics) for record in reversed(now.history))
            done = sum(progress.fraction for progress in self._last)
            self._bar.update(done, next(filter(None, scores), ""))
        self._heard = time.monotonic()


def fit(
    jobs: Sequence[TrainingJob],
    workers: WorkerResources,
    restarts: int,
    *,
    private: bool,
    separate: bool = False,
    pauses: Callable[[], bool] = lambda: False,
) -> None:
    """Run the jobs in one `TorchTrainer`. Raises UserError if the restarts run out.

    Ray Train only starts and restarts the workers, since the jobs keep their own checkpoints. On a
    cluster it goes on with fewer workers if it must. With `separate`, each worker takes whole
    jobs. Otherwise there is one job, and the workers train it with DDP until it ends or `pauses`.
    """
    if not (left := [job for job in jobs if not job.outcome()]):
        return
    count: Any = (1, workers.count) if not private and workers.count > 1 else workers.count
    with tempfile.TemporaryDirectory() as scratch:
        trainer = TorchTrainer(
            _work,
            train_loop_config={"jobs": left, "separate": separate, "pauses": pauses},
            torch_config=Rendezvous(folder=Path(scratch) if private else None, separate=separate),
            scaling_config=ray.train.ScalingConfig(
                num_workers=count,
                use_gpu=workers.gpus > 0,
                resources_per_worker=workers.resources,
                elastic_resize_monitor_interval_s=_RESIZE_SECONDS,  # type: ignore[call-arg]
            ),
            run_config=ray.train.RunConfig(
                storage_path=scratch, failure_config=ray.train.FailureConfig(max_failures=restarts)
            ),
        )
        set_run_id(trainer, digest([job.folder.url for job in jobs]))
        if private:
            skip_placement_group_cleaner(trainer)
        handler = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit()
        except SystemExit:  # on Ctrl-C, Ray Train exits with status 0, as if it had succeeded
            raise KeyboardInterrupt from None
        except ray.train.TrainingFailedError as error:
            if not all(job.outcome() for job in jobs):
                cause = str(error).strip().splitlines()[-1]
                gave_up = UserError(f"Training gave up after {restarts} restarts: {cause}")
                raise user_error_in(error) or gave_up from None
        finally:
            if signal.getsignal(signal.SIGINT) is not handler:
                signal.signal(signal.SIGINT, handler)


def _most_workers(run: Run) -> int:
    """Each worker needs at least one image of each mini-batch."""
    return max(run_size_of(run.recipe, Dataset(run.dataset)).batch // run.recipe.mini_batches, 1)


def _work(config: dict[str, Any]) -> None:
    jobs, context = config["jobs"], ray.train.get_context()
    if not config["separate"]:
        return run_job(jobs[0], config["pauses"])
    for job in jobs[context.get_world_rank() :: context.get_world_size()]:
        with failure_recorded(job):
            run_job(job)
