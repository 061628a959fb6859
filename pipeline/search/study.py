"""A study: its trials, their timing, and their records in the storage."""

import logging
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pipeline.cluster.storage import Storage, StoragePath
from pipeline.config.params import Cluster, Release, Timing
from pipeline.dependencies import study_code
from pipeline.latency.candidate_timer import CandidateTimer
from pipeline.search.mlflow_runs import StudyRuns
from pipeline.search.trials import Trial, write_trials
from pipeline.tracking.outages import ignore_outage
from pipeline.tracking.tracker import Tracker
from pipeline.training.job import TrainingJob
from scnet.config.run_config import RunConfig, listed
from scnet.data.shards import Dataset
from scnet.files import check_format, digest, staged_folder, write_json
from scnet.inference.latency import Latency
from scnet.progress import say
from scnet.settings import parse
from scnet.training.run import Run

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StudyContext:
    """Where a study takes place."""

    root: Path  # holds MLflow's file
    storage: Storage
    experiment: str
    dataset: Path
    release: Release  # the form that candidates are timed in
    timing: Timing
    cluster: Cluster


class Study:
    """Opens the earlier study of the same `identity`, data, timing and code, if there is one."""

    def __init__(
        self, context: StudyContext, title: str, identity: object, base: RunConfig, **params: Any
    ) -> None:
        self.context, self._dataset = context, Dataset(context.dataset)
        timed = asdict(context.release), asdict(context.timing)
        params = base.values() | params
        key = digest(
            identity, params, self._dataset.fingerprint, timed, context.storage.code(study_code())
        )
        self._name = f"studies/{key}"
        self._file = context.storage.state / self._name / "study.json"
        self.trials: list[Trial] = []
        self._identity, self._began = uuid.uuid4().hex, time.monotonic()
        self._quiet = threading.Lock()  # held to time a candidate, and to talk to MLflow
        classes = len(self._dataset.classes)
        self._timer = CandidateTimer(base, classes, context.release, context.timing)
        if earlier := self._file.read_json():
            check_format(earlier.get("format_version"), FORMAT_VERSION, Path(self._file.url))
            self.trials = [parse(Trial, values, self._file.url) for values in earlier["trials"]]
            self._identity, self._began = earlier["identity"], self._began - earlier["seconds"]
            if latency := earlier["base_latency"]:
                self._timer.base_latency = Latency.from_stored(latency)
            say(f"Continuing a study of {len(self.trials)} trials")
        tracker = Tracker(context.root, context.experiment, self._dataset.fingerprint)
        params = {**params, "runtime": context.release.format}
        self.mirror = StudyRuns(tracker, title, self._identity, params)
        self.save()

    @property
    def minutes(self) -> float:
        """The time spent on the study, in this run and earlier ones."""
        return (time.monotonic() - self._began) / 60

    def admit(self, trial: Trial, config: RunConfig, budget_ms: float | None = None) -> None:
        """Record and time a candidate. It is left waiting only if it should be trained."""
        trial.params = {key: listed(value) for key, value in config.values().items()}
        try:
            self._time(trial, config)
        except RuntimeError as error:  # a network that the runtime cannot take is one failed trial
            logging.getLogger("optuna").exception("Timing %s failed", trial.name)
            trial.status, trial.error = "failed", f"{type(error).__name__}: {error}"
        if budget_ms is not None and (trial.latency_ms or 0) > budget_ms:
            trial.status = "over budget"
        self.trials.append(trial)
        self.save()
        if trial.status != "waiting":
            say(_describe(trial))

    def _time(self, trial: Trial, config: RunConfig) -> None:
        """Trials that deploy as one network share a timing, so noise cannot set them apart."""
        trial.network = config.network()
        for other in self.trials:
            if other.network == trial.network and other.latency_ms:
                trial.latency_ms, trial.runtime = other.latency_ms, other.runtime
                trial.back_to_back_ms, trial.hardware = other.back_to_back_ms, other.hardware
                return
        with self._quiet:
            latency = self._timer.time(config)
        trial.latency_ms, trial.runtime = latency.paced_ms, latency.runtime
        trial.back_to_back_ms, trial.hardware = latency.median_ms, latency.hardware

    def job(
        self, trial: Trial, config: RunConfig, start: Path | None, floor: float = 0.0
    ) -> TrainingJob:
        run = Run(self.context.dataset, config.spec, config.recipe, start)
        return TrainingJob.of(run, f"{self._name}/{trial.name}", self.context.storage, floor)

    def finish(self, trial: Trial, outcome: Mapping[str, Any]) -> None:
        """Record how a trial ended. `outcome` holds fields of `Trial`."""
        vars(trial).update(outcome)
        self.save()
        say(_describe(trial))

    def save(self) -> None:
        latency = self._timer.base_latency
        state = {
            "identity": self._identity,
            "base_latency": latency and asdict(latency),
            "trials": [asdict(trial) for trial in self.trials],
        }
        self._file.write_json(self._summary() | state)

    def sync(self) -> None:
        """Bring MLflow up to date, if it answers."""
        with self._quiet:
            ignore_outage(lambda: self.mirror.update(list(self.trials), self._home))

    def abandon(self) -> None:
        self.sync()
        ignore_outage(lambda: self.mirror.close("FAILED"))

    def forget(self) -> None:
        (self.context.storage.state / self._name).remove()

    def publish(self, out: Path, files: Mapping[str, str], trials: Sequence[Trial]) -> None:
        """Write `trials`, the complete ones' models and `files` to `out`, and close the run."""
        retry = self.mirror.tracker.retry
        run_id = retry(lambda: self.mirror.update(self.trials, self._home))
        self.save()
        with staged_folder(out, "study.json") as folder:
            write_trials(folder, [trial for trial in trials if trial.status != "waiting"])
            write_json(folder / "study.json", self._summary() | {"run_id": run_id})
            (folder / "models").mkdir()
            for trial in trials:
                if trial.status == "complete":
                    (self._home(trial) / "model").fetch(folder / "models" / trial.name)
            for name, text in files.items():
                (folder / name).write_text(text, "utf-8")
        retry(lambda: self.mirror.close("FINISHED", [out / n for n in ("trials.json", *files)]))

    def _home(self, trial: Trial) -> StoragePath:
        return self.context.storage.state / self._name / trial.name

    def _summary(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "runtime": self.context.release.format,
            "hardware": next((trial.hardware for trial in self.trials if trial.hardware), None),
            "seconds": round(self.minutes * 60, 1),
        }


def _describe(trial: Trial) -> str:
    facts = [trial.status if trial.error is None else f"{trial.status} ({trial.error})"]
    if trial.ap is not None:
        facts.append(f"AP {trial.ap:.3f}")
    if trial.latency_ms is not None:
        facts.append(f"{trial.latency_ms:.2f} ms")
    changes = " ".join(f"{key}={value}" for key, value in trial.settings.items())
    return f"{trial.name}: {', '.join(facts)}  {changes}".rstrip()
