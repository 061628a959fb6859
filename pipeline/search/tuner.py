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
from pipeline.cluster.ray_internals import keep_idle_workers
from pipeline.cluster.resources import WorkerResources, nodes, trial_resources
from pipeline.search.study import Study
from pipeline.search.trials import Trial
from pipeline.training.job import TrainingJob, failure_recorded, run_job
from pipeline.training.polling import polling
from pipeline.training.ray_train import fit
from scnet.gpu import require_gpu
from scnet.progress import say

# Takes how many trials can run at once and returns the next ones. An empty list ends the study.
NextRound = Callable[[int], list[tuple[Trial, TrainingJob]]]


def run_rounds(study: Study, next_round: NextRound, show: Callable[[float], None]) -> None:
    """`show` gets the progress of the running trials, as the sum of their finished fractions."""
    cluster = study.context.params.cluster
    per_trial, restarts = cluster.trial_workers, cluster.restarts

    def slots() -> int:  # counted for each round, since nodes come and go
        return max(trial_resources(nodes()).count // per_trial, 1)

    with connected(), tempfile.TemporaryDirectory() as scratch:
        workers = replace(trial_resources(nodes(), per_trial), count=per_trial)
        rounds = _Rounds(study, lambda: next_round(slots()))
        # With several workers, Tune's trial only starts Ray Train, which reserves the resources.
        resources = (
            {"cpu": workers.cpus, "gpu": workers.gpus} if per_trial == 1 else {"memory": 1.0}
        )
        trainable = partial(_run, workers=workers, restarts=restarts, private=is_private())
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
                failure_config=tune.FailureConfig(max_failures=restarts),
            ),
        )

        def poll() -> None:
            show(sum(job.progress().fraction for _, job in list(rounds.running.values())))
            study.runs.sync()

        with polling(poll), contextlib.redirect_stdout(io.StringIO()):  # hides Tune's banner
            tuner.fit()


def _run(config: dict[str, Any], workers: WorkerResources, restarts: int, private: bool) -> None:
    run_trial(config["job"], workers, restarts, private=private)


def run_trial(job: TrainingJob, workers: WorkerResources, restarts: int, *, private: bool) -> None:
    with failure_recorded(job):
        if workers.count == 1:
            if workers.gpus:
                require_gpu()
            run_job(job)
        else:
            fit([job], workers, restarts, private=private)


class _KeepWorkers(FIFOScheduler):
    """Keeps `count` workers alive between rounds."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        keep_idle_workers(tune_controller, trial, self._count)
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
        # Tune does not restart a trial whose reused worker died before the trial began.
        if error and not job.progress().start and trial.name not in self._requeued:
            self._requeued.add(trial.name)
            self._queue.append((trial, job))
            return
        if notes := job.progress().notes:
            say(f"{trial.name}: {notes}")
        lost = {"status": "failed", "error": "it lost its worker or the storage too often"}
        self._study.finish(trial, job.outcome() or lost)

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: the study keeps its own records."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, ()  # Tune pickles its whole configuration; the study stays in the driver
