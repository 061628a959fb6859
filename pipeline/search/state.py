"""What a study keeps in the storage, so that a later run can continue it."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.cluster.storage import StoragePath
from pipeline.search.trials import Trial
from scnet.files import check_format
from scnet.inference.latency import Latency
from scnet.progress import say
from scnet.settings import parse

FORMAT_VERSION = 1
STUDY = "study.json"


class StudyState:
    """Opens the study in `folder`, or starts one. Each trial's job has a folder inside it."""

    def __init__(self, folder: StoragePath) -> None:
        self.folder, self._began = folder, time.monotonic()
        self.tracking_key = uuid.uuid4().hex  # names its MLflow run
        self.first_run_id: str | None = None  # of its MLflow run, where it was first written out
        self.trials: list[Trial] = []
        self.base_latency: Latency | None = None
        if saved := (folder / STUDY).read_json():
            check_format(saved.get("format_version"), FORMAT_VERSION, Path(folder.url))
            self.trials = [parse(Trial, values, folder.url) for values in saved["trials"]]
            self.tracking_key, self._began = saved["identity"], self._began - saved["seconds"]
            self.base_latency = saved["base_latency"] and Latency.from_stored(saved["base_latency"])
            self.first_run_id = saved.get("first_run_id")
            say(f"Continuing a study of {len(self.trials)} trials")
        self.save()

    @property
    def seconds(self) -> float:
        """The time spent on the study, in this run and earlier ones."""
        return time.monotonic() - self._began

    def save(self) -> None:
        (self.folder / STUDY).write_json(self.content(self.trials))

    def content(self, trials: Sequence[Trial]) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "identity": self.tracking_key,
            "first_run_id": self.first_run_id,
            "seconds": round(self.seconds, 1),
            "base_latency": self.base_latency and asdict(self.base_latency),
            "trials": [asdict(trial) for trial in trials],
        }
