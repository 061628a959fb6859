"""A study in MLflow: a parent run, and a child run for each trial."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.search.state import StudyState
from pipeline.search.trials import Trial
from pipeline.tracking.outages import ignore_outage, wait_out_outage
from pipeline.tracking.tracker import Tracker
from pipeline.training.job import JobProgress
from scnet.files import digest

_RUN_STATUS = {"complete": "FINISHED", "failed": "FAILED"}  # any other trial was cut short


class StudyRuns:
    """The runs are copied from the study's state, so each update fills in what others missed."""

    def __init__(
        self, tracker: Tracker, state: StudyState, title: str, params: Mapping[str, Any]
    ) -> None:
        self._tracker, self._state = tracker, state
        self._parent = partial(tracker.start, title, state.tracking_key, params)
        self._ended: dict[str, str] = {}  # each trial's status when its run was ended
        self.lock = threading.Lock()  # hold it to keep `sync` from disturbing a timing

    def sync(self) -> None:
        """Bring MLflow up to date, if it answers."""
        with self.lock:
            ignore_outage(self._update)

    def flush(self) -> str:
        """Wait until MLflow is up to date and each trial has its `run_id`. Returns the parent's."""
        return wait_out_outage(self._update)

    def finish(self, artifacts: Sequence[Path]) -> None:
        for path in artifacts:
            wait_out_outage(partial(self._tracker.client.log_artifact, self._parent(), str(path)))
        wait_out_outage(lambda: self._tracker.end(self._parent(), "FINISHED"))

    def fail(self) -> None:
        self.sync()
        ignore_outage(lambda: self._tracker.end(self._parent(), "FAILED"))

    def _update(self) -> str:
        parent = self._parent()
        for trial in list(self._state.trials):  # the main thread may add one meanwhile
            if self._ended.get(trial.name) == (status := trial.status):
                continue
            key = digest(parent, trial.name)
            trial.run_id = self._tracker.start(
                trial.name, key, trial.params, parent, reopen=status == "waiting"
            )
            history = JobProgress.read(self._state.folder / trial.name).history
            self._tracker.log_history(trial.run_id, history)
            if status != "waiting":
                self._end(trial, trial.run_id)
                self._ended[trial.name] = status
        return parent

    def _end(self, trial: Trial, run_id: str) -> None:
        self._tracker.note(run_id, {"latency_ms": trial.latency_ms})
        for tag in ("status", "runtime", "hardware", "error"):
            if value := getattr(trial, tag):
                self._tracker.client.set_tag(run_id, f"scnet.{tag}", value[:1000])
        self._tracker.end(run_id, _RUN_STATUS.get(trial.status, "KILLED"))
