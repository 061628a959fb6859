"""Runs a study's trials on Ray Tune, in rounds.

Candidates are timed between rounds, when nothing trains, so that training cannot disturb them.
"""

import contextlib
import io
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from pipeline.cluster.connection import connected, is_private
from pipeline.cluster.resources import WorkerResources, nodes, trial_resources
from pipeline.search.study import Study
from pipeline.search.trials import Trial
from pipeline.training.job import TrainingJob, failure_noted, work
from pipeline.training.polling import polling
from pipeline.training.ray_train import fit

# Given how many trials run at once, the next ones to train. None are left when it gives none.
NextRound = Callable[[int], list[tuple[Trial, TrainingJob]]]


def run_rounds(study: Study, next_round: NextRound, show: Callable[[float], None]) -> None:
    """`show` is told how much of the running trials' work is done, in trials."""
    cluster = study.context.cluster

    def slots() -> int:
        return max(
            trial_resources(nodes(), 1).count // cluster.trial_workers, 1
        )  # nodes come and go

    with connected(), tempfile.TemporaryDirectory() as scratch:
        workers = replace(
            trial_resources(nodes(), cluster.trial_workers), count=cluster.trial_workers
        )
        rounds = _Rounds(study, lambda: next_round(slots()))
        # A trial of several workers only starts them, and they reserve their own resources.
        resources = (
            {"cpu": workers.cpus, "gpu": workers.gpus} if workers.count == 1 else {"memory": 1.0}
        )
        trainable = partial(_run, workers=workers, restarts=cluster.restarts, private=is_private())
        tuner = tune.Tuner(
            tune.with_resources(trainable, resources),
            tune_config=tune.TuneConfig(
                search_alg=rounds,
                scheduler=_KeepWorkers(slots()),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="search",
                storage_path=scratch,
                verbose=0,
                failure_config=tune.FailureConfig(max_failures=cluster.restarts),
            ),
        )

        def look() -> None:
            show(sum(job.progress().fraction for _, job in list(rounds.running.values())))
            study.sync()

        with polling(look), contextlib.redirect_stdout(io.StringIO()):  # its banner and blank lines
            tuner.fit()


def _run(config: dict[str, Any], workers: WorkerResources, restarts: int, private: bool) -> None:
    run_trial(config["job"], workers, restarts, private=private)


def run_trial(job: TrainingJob, workers: WorkerResources, restarts: int, *, private: bool) -> None:
    with failure_noted(job):
        if workers.count == 1:
            work(job)
        else:
            fit([job], workers, restarts, private=private)


class _KeepWorkers(FIFOScheduler):
    """Between rounds Tune would end all workers but one, and a new one takes seconds to import."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        cache = tune_controller._tune_controller._actor_cache  # Ray has no context for it
        cache.increase_max(trial.placement_group_factory, self._count)
        self._count = 0


class _Rounds(Searcher):
    def __init__(
        self, study: Study, next_round: Callable[[], list[tuple[Trial, TrainingJob]]]
    ) -> None:
        super().__init__()
        self._study, self._next_round = study, next_round
        self._queue: list[tuple[Trial, TrainingJob]] = []
        self._requeued: set[str] = set()
        self.running: dict[str, tuple[Trial, TrainingJob]] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self._queue:
            if self.running:
                return None
            self._queue = self._next_round()
        if not self._queue:
            return Searcher.FINISHED
        self.running[trial_id] = self._queue.pop(0)
        return {"job": self.running[trial_id][1]}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        trial, job = self.running.pop(trial_id)
        # Tune gives no restart to a trial whose kept worker died before it began.
        if error and not job.progress().start and trial.name not in self._requeued:
            self._requeued.add(trial.name)
            self._queue.append((trial, job))
            return
        lost = {"status": "failed", "error": "it lost its worker or the storage too often"}
        self._study.finish(trial, job.outcome() or lost)

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: the study keeps its own records."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, ()  # Tune pickles its whole configuration; the study stays in the driver
