"""A study: the trials of one search or table. It times candidates and makes their jobs."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.cluster.storage import Storage
from pipeline.config.params import Params
from pipeline.dependencies import study_code
from pipeline.latency.candidate_timer import CandidateTimer
from pipeline.search.mlflow_runs import StudyRuns
from pipeline.search.state import StudyState
from pipeline.search.trials import Trial
from pipeline.tracking.tracker import Tracker
from pipeline.training.job import TrainingJob
from scnet.config.run_config import RunConfig, listed
from scnet.data.shards import Dataset
from scnet.files import digest
from scnet.progress import say
from scnet.settings import key_fields
from scnet.training.run import Run


@dataclass(frozen=True)
class StudyContext:
    """Where a study runs: in a project, or in the folder of `scnet table`."""

    root: Path  # holds MLflow's file
    storage: Storage
    dataset: Path
    params: Params

    def key_settings(self, config: RunConfig) -> dict[str, Any]:
        """The settings that go into a study's key. An optional one at its default stays out."""
        values = config.key_values()
        if study_code() not in self.storage.same_code:  # the first release had these in its keys
            del values["checkpoint_seconds"], values["graphs"]
        return values


class Study:
    """Continues the earlier study with the same `identity`, data, settings and code, if any."""

    def __init__(
        self, context: StudyContext, title: str, identity: object, base: RunConfig, **params: Any
    ) -> None:
        self.context, dataset = context, Dataset(context.dataset)
        release, timing = context.params.release, context.params.timing
        inputs = context.key_settings(base) | params, dataset.fingerprint
        exported = replace(release, int8=bool(release.int8), minutes=None)  # what affects a timing
        timed, code = (key_fields(exported), key_fields(timing)), context.storage.code(study_code())
        self.name = f"studies/{digest(identity, *inputs, timed, code)}"
        self.state = StudyState(context.storage.state / self.name)
        self._timer = CandidateTimer(base, dataset, release, timing)
        self._timer.base_latency = self.state.base_latency
        tracker = Tracker(context.root, context.params.name, dataset.fingerprint)
        params = base.values() | params | {"runtime": release.format}
        self.runs = StudyRuns(tracker, self.state, title, params)

    @property
    def trials(self) -> list[Trial]:
        return self.state.trials

    def add(self, trial: Trial, config: RunConfig, budget_ms: float | None = None) -> None:
        """Time a candidate and record it. Its status stays "waiting" if it should be trained."""
        trial.params = {key: listed(value) for key, value in config.values().items()}
        try:
            self._time(trial, config)
        except RuntimeError as error:  # the runtime cannot run this network
            logging.getLogger("optuna").exception("Timing %s failed", trial.name)
            trial.status, trial.error = "failed", f"{type(error).__name__}: {error}"
        if budget_ms is not None and (trial.latency_ms or 0) > budget_ms:
            trial.status = "over budget"
        self.trials.append(trial)
        self.state.save()
        if trial.status != "waiting":
            say(_describe(trial))

    def _time(self, trial: Trial, config: RunConfig) -> None:
        """Trials with the same deployed network share a timing, so noise cannot rank them."""
        trial.network = config.network()
        for other in self.trials:
            if other.network == trial.network and other.latency_ms:
                trial.latency_ms, trial.runtime = other.latency_ms, other.runtime
                trial.back_to_back_ms, trial.hardware = other.back_to_back_ms, other.hardware
                return
        with self.runs.lock:
            latency = self._timer.time(config)
        self.state.base_latency = self._timer.base_latency
        trial.latency_ms, trial.runtime = latency.paced_ms, latency.runtime
        trial.back_to_back_ms, trial.hardware = latency.median_ms, latency.hardware

    def job(
        self, trial: Trial, config: RunConfig, start: Path | None, floor: float = 0.0
    ) -> TrainingJob:
        run = Run(self.context.dataset, config.spec, config.recipe, start)
        return TrainingJob.of(run, f"{self.name}/{trial.name}", self.context.storage, floor)

    def finish(self, trial: Trial, outcome: Mapping[str, Any]) -> None:
        """Record how a trial ended. `outcome` holds fields of `Trial`."""
        vars(trial).update(outcome)
        self.state.save()
        say(_describe(trial))


def _describe(trial: Trial) -> str:
    facts = [trial.status if trial.error is None else f"{trial.status} ({trial.error})"]
    if trial.ap is not None:
        facts.append(f"AP {trial.ap:.3f}")
    if trial.latency_ms is not None:
        facts.append(f"{trial.latency_ms:.2f} ms")
    changes = " ".join(f"{key}={value}" for key, value in trial.settings.items())
    return f"{trial.name}: {', '.join(facts)}  {changes}".rstrip()
