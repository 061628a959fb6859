"""Runs a study's trials on Ray Tune, in rounds.

Candidates are timed between rounds, when nothing trains, so that training cannot disturb them.
"""

import contextlib
import io
import tempfile
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from pipeline.cluster import connected, nodes, trial_share
from pipeline.search.job import Job, run_job
from pipeline.search.study import Study
from pipeline.search.trials import Trial

# Given how many trials run at once, the next ones to train. None are left when it gives none.
NextRound = Callable[[int], list[tuple[Trial, Job]]]


def run_rounds(study: Study, next_round: NextRound, show: Callable[[float], None]) -> None:
    """`show` is told how much of the running trials' work is done, in trials."""
    with connected(), tempfile.TemporaryDirectory() as scratch:
        share = trial_share(nodes())
        tuner = tune.Tuner(
            tune.with_resources(_trainable, {"cpu": share.cpus, "gpu": share.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Rounds(study, lambda: next_round(share.count), show),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(name="search", storage_path=scratch, verbose=0),
        )
        with contextlib.redirect_stdout(io.StringIO()):  # its banner and blank lines
            tuner.fit()


def _trainable(config: dict[str, Any]) -> None:
    # In a list, since Tune flattens nested mappings.
    run_job(config["job"], lambda message: tune.report({"message": [message]}))


class _Rounds(Searcher):
    def __init__(
        self,
        study: Study,
        next_round: Callable[[], list[tuple[Trial, Job]]],
        show: Callable[[float], None],
    ) -> None:
        super().__init__()
        self._study, self._next_round, self._show = study, next_round, show
        self._queue: list[tuple[Trial, Job]] = []
        self._running: dict[str, Trial] = {}
        self._progress: dict[str, float] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self._queue:
            if self._running:
                return None
            self._queue = self._next_round()
        if not self._queue:
            return Searcher.FINISHED
        self._running[trial_id], job = self._queue.pop(0)
        return {"job": job}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        trial, (message,) = self._running[trial_id], result["message"]
        assert trial.run_id
        if "outcome" not in message:
            self._study.tracker.log(trial.run_id, message["metrics"], message["step"])
            self._progress[trial_id] = message["progress"]
        elif trial.status == "waiting":
            self._progress.pop(trial_id, None)
            self._study.finish(trial, message["outcome"])
        self._show(sum(self._progress.values()))

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        trial = self._running.pop(trial_id)
        self._progress.pop(trial_id, None)
        if trial.status == "waiting":
            self._study.finish(trial, {"status": "failed", "error": "its worker was lost"})

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: the study keeps its own records."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, ()  # Tune pickles its whole configuration; the study stays in the driver
