"""A study as MLflow shows it: a parent run, and a child for each trial."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.cluster.storage import StoragePath
from pipeline.search.trials import Trial
from pipeline.tracking.tracker import Tracker
from pipeline.training.job import JobProgress
from scnet.files import digest

_RUN_STATUS = {"complete": "FINISHED", "failed": "FAILED"}  # any other trial was cut short


class StudyRuns:
    """It is written from the study's own records, so an update makes up for any that failed."""

    def __init__(self, tracker: Tracker, title: str, key: str, params: Mapping[str, Any]) -> None:
        self.tracker, self._parent = tracker, (title, key, params)
        self._closed: dict[str, str] = {}  # each trial's status when its run was ended

    def update(self, trials: Sequence[Trial], home: Callable[[Trial], StoragePath]) -> str:
        """Gives each trial its `run_id`, and returns the parent's."""
        parent = self.tracker.start(*self._parent)
        for trial in trials:
            if self._closed.get(trial.name) == (status := trial.status):
                continue
            key = digest(parent, trial.name)
            trial.run_id = self.tracker.start(
                trial.name, key, trial.params, parent, reopen=status == "waiting"
            )
            self.tracker.log_history(trial.run_id, JobProgress.read(home(trial)).history)
            if status != "waiting":
                self._end(trial, trial.run_id)
                self._closed[trial.name] = status
        return parent

    def close(self, status: str, artifacts: Sequence[Path] = ()) -> None:
        parent = self.tracker.start(*self._parent)
        for path in artifacts:
            self.tracker.client.log_artifact(parent, str(path))
        self.tracker.end(parent, status)

    def _end(self, trial: Trial, run_id: str) -> None:
        client = self.tracker.client
        self.tracker.note(run_id, {"latency_ms": trial.latency_ms})
        for tag in ("status", "runtime", "hardware", "error"):
            if value := getattr(trial, tag):
                client.set_tag(run_id, f"scnet.{tag}", value[:1000])
        self.tracker.end(run_id, _RUN_STATUS.get(trial.status, "KILLED"))
