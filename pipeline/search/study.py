"""A study: its trials, their timing, and their records on disk and in MLflow."""

import logging
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.installed import training_code
from pipeline.layers import Layers
from pipeline.params import Runtime
from pipeline.search.job import Job
from pipeline.search.trials import Trial, read_trials, write_trials
from pipeline.tracking import Tracker
from scnet.data.shards import Dataset
from scnet.files import check_format, digest, read_json, staged_folder, write_json
from scnet.inference.latency import Latency, time_spec
from scnet.progress import say
from scnet.training.run import Run

FORMAT_VERSION = 1
_RUN_STATUS = {"complete": "FINISHED", "failed": "FAILED"}  # any other trial was cut short


@dataclass(frozen=True)
class Setting:
    """Where a study takes place."""

    root: Path  # holds MLflow's file
    state: Path
    experiment: str
    dataset: Path
    runtime: Runtime  # the one that candidates are timed in


class Study:
    """Opens the earlier study of the same `identity`, data, runtime and code, if there is one."""

    def __init__(
        self, setting: Setting, title: str, identity: object, params: Mapping[str, Any]
    ) -> None:
        self._setting, self._dataset = setting, Dataset(setting.dataset)
        self._key = digest(identity, self._dataset.fingerprint, setting.runtime, training_code())
        self._folder = setting.state / "studies" / self._key
        self._latencies: dict[object, Latency] = {}
        self.tracker = Tracker(setting.root, setting.experiment, self._dataset.fingerprint)
        path, params = self._folder / "study.json", {**params, "runtime": setting.runtime}
        self.run_id = self.tracker.start(title, self._key, params, extend=path.exists())
        self.trials: list[Trial] = []
        self._began = time.monotonic()
        if path.exists():
            earlier = read_json(path)
            check_format(earlier.get("format_version"), FORMAT_VERSION, path)
            self.trials = read_trials(self._folder)
            self._began -= earlier["seconds"]
            say(f"Continuing a study of {len(self.trials)} trials")

    @property
    def minutes(self) -> float:
        """The time spent on the study, in this run and earlier ones."""
        return (time.monotonic() - self._began) / 60

    def admit(self, trial: Trial, layers: Layers, budget_ms: float | None = None) -> None:
        """Record and time a candidate. It is left waiting only if it should be trained."""
        self.trials.append(trial)
        key = digest(self.run_id, trial.name, trial.settings)
        trial.run_id = self.tracker.start(trial.name, key, layers.values(), self.run_id)
        try:
            latency = self._time(layers)
        except Exception as error:  # a network that the runtime cannot take is one failed trial
            logging.getLogger("optuna").exception("Timing %s failed", trial.name)
            self.finish(trial, {"status": "failed", "error": f"{type(error).__name__}: {error}"})
            return
        trial.latency_ms = latency.median_ms
        trial.runtime, trial.hardware = latency.runtime, latency.hardware
        self.tracker.log(trial.run_id, {"latency_ms": trial.latency_ms})
        if budget_ms is not None and trial.latency_ms > budget_ms:
            self.finish(trial, {"status": "over budget"})

    def _time(self, layers: Layers) -> Latency:
        assert layers.recipe.size
        network = (layers.spec, layers.recipe.size)
        if network not in self._latencies:
            self._latencies[network] = time_spec(
                layers.spec, len(self._dataset.classes), network[1], self._setting.runtime
            )
        return self._latencies[network]

    def job(self, trial: Trial, layers: Layers, start: Path | None, floor: float = 0.0) -> Job:
        run = Run(self._setting.dataset, layers.spec, layers.recipe, start)
        return Job(run, self._model(trial), self._folder / "checkpoints" / run.fingerprint, floor)

    def finish(self, trial: Trial, outcome: Mapping[str, Any]) -> None:
        """Record how a trial ended. `outcome` holds fields of `Trial`."""
        assert trial.run_id
        vars(trial).update(outcome)
        self.save()
        for tag in ("status", "runtime", "hardware", "error"):
            if value := getattr(trial, tag):
                self.tracker.client.set_tag(trial.run_id, f"scnet.{tag}", value[:1000])
        self.tracker.end(trial.run_id, _RUN_STATUS.get(trial.status, "KILLED"))
        say(_describe(trial))

    def save(self, folder: Path | None = None) -> None:
        folder = folder or self._folder
        write_trials(folder, [trial for trial in self.trials if trial.status != "waiting"])
        summary = {
            "format_version": FORMAT_VERSION,
            "run_id": self.run_id,
            "runtime": self._setting.runtime,
            "hardware": next((trial.hardware for trial in self.trials if trial.hardware), None),
            "seconds": round(self.minutes * 60, 1),
        }
        write_json(folder / "study.json", summary)

    def publish(self, out: Path, files: Mapping[str, str]) -> None:
        """Write the trials, the complete ones' models and `files` to `out`, and close the run."""
        with staged_folder(out, "study.json") as folder:
            self.save(folder)
            (folder / "models").mkdir()
            for trial in self.trials:
                if trial.status == "complete":
                    shutil.copytree(self._model(trial), folder / "models" / trial.name)
            for name, text in files.items():
                (folder / name).write_text(text, "utf-8")
        for name in ("trials.json", *files):
            self.tracker.client.log_artifact(self.run_id, str(out / name))
        self.tracker.end(self.run_id, "FINISHED")

    def _model(self, trial: Trial) -> Path:
        return self._folder / "models" / trial.name


def _describe(trial: Trial) -> str:
    facts = [trial.status if trial.error is None else f"{trial.status} ({trial.error})"]
    if trial.ap is not None:
        facts.append(f"AP {trial.ap:.3f}")
    if trial.latency_ms is not None:
        facts.append(f"{trial.latency_ms:.2f} ms")
    changes = " ".join(f"{key}={value}" for key, value in trial.settings.items())
    return f"{trial.name}: {', '.join(facts)}  {changes}".rstrip()
