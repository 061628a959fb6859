"""A training run whose checkpoint, progress and result lie in a store, so any node can go on.

Ray Train's workers and Ray Tune's trials all call `work`. The driver reads the store.
"""

import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import distributed

from pipeline.cluster.storage import Storage, StoragePath
from pipeline.dependencies import training_code
from pipeline.tracking.outages import PATIENCE
from pipeline.training.polling import polling
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.files import digest, staged_folder
from scnet.model.card import CARD, WEIGHTS
from scnet.progress import say
from scnet.training.run import Event, Run, train
from scnet.training.state import CHECKPOINT, LogEntry, TrainerState

HALFWAY = 0.45  # a validation from here on counts as the one halfway
SEND_SECONDS = 2.0


@dataclass(frozen=True)
class JobProgress:
    """What the workers tell the driver."""

    start: str = ""  # new each time that they start
    workers: int = 0
    first: int | None = None  # the step that they started from, once they know it
    fraction: float = 0.0
    history: Sequence[LogEntry] = ()
    unsaved: bool = False  # the latest checkpoint could not be written

    @classmethod
    def read(cls, home: StoragePath) -> "JobProgress":
        content = (home / "progress.json").read_json() or {"history": ()}
        return cls(**content | {"history": [LogEntry(**line) for line in content["history"]]})


@dataclass(frozen=True)
class TrainingJob:
    run: Run
    home: StoragePath
    floor: float = 0.0  # the AP below which it stops halfway
    copies: dict[str, StoragePath] = field(default_factory=dict)  # of the run's folders, by field

    @classmethod
    def of(cls, run: Run, name: str, storage: Storage, floor: float = 0.0) -> "TrainingJob":
        """The job at `name` in the storage, with its inputs put where the nodes reach them."""
        copies = {}
        if storage.inputs:
            copies["dataset"] = storage.inputs / Dataset(run.dataset).fingerprint
            if run.start:
                content = ((run.start / file).read_bytes() for file in (CARD, WEIGHTS))
                copies["start"] = storage.inputs / digest(*content)
        for key, copy in copies.items():
            if not copy.is_whole():
                say(f"Copying {getattr(run, key)} to {copy.url}")
                copy.send(getattr(run, key))
        return cls(run, storage.state / name, floor, copies)

    def identity(self) -> str:
        """The same until the job's home is deleted, so that it can name one MLflow run."""
        if (known := (self.home / "identity.json").read_json()) is None:
            (self.home / "identity.json").write_json(known := uuid.uuid4().hex)
        return known

    def progress(self) -> JobProgress:
        return JobProgress.read(self.home)

    def outcome(self) -> dict[str, Any] | None:
        """How it ended: a `status` of complete, stopped or failed, and what goes with that."""
        return (self.home / "outcome.json").read_json()

    def metrics(self) -> dict[str, Any]:
        """Of a job that has ended. UserError if it failed."""
        outcome = self.outcome()
        assert outcome
        if outcome["status"] == "failed":
            raise UserError(outcome["error"])
        return outcome["metrics"]

    def conclude(self, outcome: dict[str, Any]) -> None:
        (self.home / "outcome.json").write_json(outcome)
        if outcome["status"] != "failed":
            (self.home / CHECKPOINT).remove()

    def reopen(self) -> None:
        """Let a failed job go on from its checkpoint."""
        if (self.outcome() or {}).get("status") == "failed":
            (self.home / "outcome.json").remove()

    def fetch_model(self, out: Path) -> None:
        with staged_folder(out) as folder:
            (self.home / "model").fetch(folder)


def job_key(run: Run, storage: Storage, *context: str) -> str:
    """Equal for runs with the same data, settings, starting weights and training code."""
    code = training_code(Dataset(run.dataset).kind)
    return digest(run.fingerprint, storage.code(code), *context)


class _TooWeakError(Exception):
    """Leaves the training loop."""


@contextmanager
def failure_noted(job: TrainingJob) -> Iterator[None]:
    """For one job of many: whatever it meets, the others go on."""
    try:
        yield
    except OSError:  # of the storage, and no fault of the job: Ray starts it again
        raise
    except Exception as error:
        job.conclude({"status": "failed", "error": f"{type(error).__name__}: {error}"})


def work(job: TrainingJob) -> None:
    """Train from the job's checkpoint to its outcome, alone or as one worker of a group."""
    if job.outcome():
        return
    workers = distributed.get_world_size() if distributed.is_initialized() else 1
    is_main = workers == 1 or distributed.get_rank() == 0
    try:
        outcome = _train(job, _Sender(job, workers, is_main))
    except UserError as error:  # a restart would only meet it again
        job.conclude({"status": "failed", "error": str(error)})
        if workers > 1:  # the others may be waiting for this one, until a restart frees them
            raise
    else:
        if is_main:
            job.conclude(outcome)


def _train(job: TrainingJob, sender: "_Sender") -> dict[str, Any]:
    folders: dict[str, Any] = {key: copy.cached() for key, copy in job.copies.items()}

    def observe(event: Event) -> None:
        sender.saved(event)
        halfway = _halfway_ap(sender.progress.history)
        if event.progress < 1 and halfway is not None and halfway < job.floor:
            raise _TooWeakError

    with tempfile.TemporaryDirectory() as scratch, sender:
        state, out = job.home.path or Path(scratch), Path(scratch, "model")
        if not job.home.path and (checkpoint := (job.home / CHECKPOINT).read()):
            (state / CHECKPOINT).write_bytes(checkpoint)
        try:
            metrics = train(replace(job.run, **folders), out, state, observe, sender.tell)
        except _TooWeakError:
            halfway = _halfway_ap(sender.progress.history)
            return {"status": "stopped", "ap": halfway, "halfway_ap": halfway}
        if sender.is_main:
            _deliver(out, job.home / "model")
    scores = {"ap": metrics.get("ap"), "halfway_ap": _halfway_ap(sender.progress.history)}
    return {"status": "complete", "metrics": metrics, **scores}


def _deliver(model: Path, place: StoragePath) -> None:
    """During an outage of the store, this node has the only copy of the latest work."""
    deadline = time.monotonic() + (0 if place.path else PATIENCE)
    while time.monotonic() < deadline:
        with suppress(OSError):
            return place.send(model)
        time.sleep(SEND_SECONDS)
    place.send(model)


def _halfway_ap(history: Sequence[LogEntry]) -> float | None:
    for record in history:
        if "ap" in record.metrics and HALFWAY <= record.progress < 1:
            return record.metrics["ap"]
    return None


class _Sender:
    """Sends the first worker's progress and checkpoints from a thread, so training never waits.

    Only the latest of each is sent, and after a failure of the store it is tried again.
    """

    def __init__(self, job: TrainingJob, workers: int, is_main: bool) -> None:
        self.home, self.is_main = job.home, is_main
        self.progress = replace(job.progress(), start=uuid.uuid4().hex, workers=workers, first=None)
        self._saved: tuple[int, Path] | None = None  # a step, and its checkpoint on this node
        self._sent: tuple[JobProgress | None, object] = None, None
        self._threads = ExitStack()
        self._send()

    def tell(self, position: TrainerState) -> None:
        first = position.step if self.progress.first is None else self.progress.first
        fraction = round(position.progress, 4)  # or a run of days would send its history each time
        self.progress = replace(
            self.progress, first=first, fraction=fraction, history=position.history
        )

    def saved(self, event: Event) -> None:
        if event.checkpoint and not self.home.path:
            self._saved = event.step, event.checkpoint / CHECKPOINT
        self.progress = replace(self.progress, unsaved=not event.checkpoint)

    def _send(self) -> None:
        progress, saved = self.progress, self._saved
        if self.is_main and (progress, saved) != self._sent:
            if saved and saved != self._sent[1]:
                try:
                    (self.home / CHECKPOINT).write(saved[1].read_bytes())
                except OSError:
                    progress, saved = replace(progress, unsaved=True), None
            (self.home / "progress.json").write_json(asdict(progress))
            self._sent = progress, saved

    def __enter__(self) -> None:
        self._threads.enter_context(polling(self._send, SEND_SECONDS))

    def __exit__(self, *error: object) -> None:
        self._threads.close()
        with suppress(OSError):
            self._send()
