"""A training job: a run that keeps its checkpoint, progress and result in shared storage.

Any node can therefore resume it. Ray Train's workers and Ray Tune's trials call `run_job`, and the
driver only reads the storage.
"""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.cluster.storage import Storage, StoragePath
from pipeline.dependencies import training_code
from pipeline.retry import OUTAGE_SECONDS, retry
from pipeline.training.inputs import anchored, fetch_inputs, send_inputs
from pipeline.training.polling import polling
from scnet.data.shards import Dataset
from scnet.disk import wait_for_room
from scnet.errors import UserError
from scnet.files import digest, staged_folder
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.run import Event, Run, train
from scnet.training.state import CHECKPOINT, LogEntry, TrainerState

HALFWAY = 0.45  # the first validation after this fraction of a run counts as the halfway one
SEND_SECONDS = 2.0


@dataclass(frozen=True)
class JobProgress:
    """What the workers report to the driver."""

    start: str = ""  # a new id each time that the workers start
    workers: int = 0
    first: int | None = None  # the step that they started or resumed from
    fraction: float = 0.0
    history: Sequence[LogEntry] = ()
    notes: str = ""  # how the run started, for the driver to print
    unsaved: bool = False  # the latest checkpoint could not be written

    @classmethod
    def read(cls, folder: StoragePath) -> JobProgress:
        content = (folder / "progress.json").read_json() or {"history": ()}
        return cls(**content | {"history": [LogEntry(**line) for line in content["history"]]})


@dataclass(frozen=True)
class TrainingJob:
    run: Run
    folder: StoragePath
    floor: float = 0.0  # it stops early if its halfway AP is lower
    copies: dict[Path, StoragePath] = field(default_factory=dict)  # of the run's folders

    @classmethod
    def of(cls, run: Run, name: str, storage: Storage, floor: float = 0.0) -> TrainingJob:
        """The job stored under `name`. Copies its inputs to the storage if the nodes need that."""
        run = anchored(run)
        copies = send_inputs(run, storage.inputs) if storage.inputs else {}
        return cls(run, storage.state / name, floor, copies)

    def tracking_key(self) -> str:
        """Names its MLflow run. A job that is deleted and trained again gets a new one."""
        if (known := (self.folder / "identity.json").read_json()) is None:
            (self.folder / "identity.json").write_json(known := uuid.uuid4().hex)
        return known

    def progress(self) -> JobProgress:
        return JobProgress.read(self.folder)

    def outcome(self) -> dict[str, Any] | None:
        """None until it ends. Then its `status` (complete, stopped or failed) and its results."""
        return (self.folder / "outcome.json").read_json()

    def metrics(self) -> dict[str, Any]:
        """The metrics of a job that has ended. Raises UserError if it failed."""
        outcome = self.outcome()
        assert outcome
        if outcome["status"] == "failed":
            raise UserError(outcome["error"])
        return outcome["metrics"]

    def conclude(self, outcome: dict[str, Any]) -> None:
        (self.folder / "outcome.json").write_json(outcome)
        if outcome["status"] != "failed":
            (self.folder / CHECKPOINT).remove()

    def reopen(self) -> None:
        """Let a failed job go on from its checkpoint."""
        if (self.outcome() or {}).get("status") == "failed":
            (self.folder / "outcome.json").remove()

    def fetch_model(self, out: Path) -> None:
        with staged_folder(out) as folder:
            (self.folder / "model").fetch(folder)


def job_key(run: Run, storage: Storage, *context: str) -> str:
    """Equal for runs with the same data, settings, starting weights and training code."""
    code = training_code(Dataset(run.dataset).kind)
    if code not in storage.same_code:  # the first release had the NMS settings in its keys
        run = replace(run, recipe=replace(run.recipe, nms=Recipe.nms, nms_iou=Recipe.nms_iou))
    return digest(run.fingerprint, storage.code(code), *context)


class _EarlyStopError(Exception):
    """Raised to leave the training loop."""


class _PauseError(Exception):
    """Raised to leave the training loop at a checkpoint, from which other workers go on."""


@contextmanager
def failure_recorded(job: TrainingJob) -> Iterator[None]:
    """Record an exception as the job's outcome, so that the other jobs go on."""
    try:
        yield
    except OSError:  # the storage failed, not the job, so let Ray restart it
        raise
    except Exception as error:
        job.conclude({"status": "failed", "error": f"{type(error).__name__}: {error}"})


def run_job(job: TrainingJob, pauses: Callable[[], bool] = lambda: False) -> None:
    """Train from the job's checkpoint to its end, alone or as one worker of a group.

    The main worker calls `pauses` at each checkpoint. If it is true, all return with no outcome.
    """
    if job.outcome():
        return
    group = ProcessGroup()
    try:
        outcome = _train(job, group, pauses)
    except _PauseError:
        return
    except UserError as error:  # a restart would fail in the same way
        job.conclude({"status": "failed", "error": str(error)})
        if group.size > 1:  # the others may be blocked on this one, and a restart frees them
            raise
    else:
        if group.is_main:
            job.conclude(outcome)


def _train(job: TrainingJob, group: ProcessGroup, pauses: Callable[[], bool]) -> dict[str, Any]:
    uploader = _Uploader(job, group.size, group.is_main)
    run = fetch_inputs(job.run, job.copies, group)

    def observe(event: Event) -> None:
        uploader.on_checkpoint(event)
        halfway = _halfway_ap(uploader.progress.history)
        if event.progress < 1 and halfway is not None and halfway < job.floor:
            raise _EarlyStopError
        if event.progress < 1 and any(group.gather(bool(event.checkpoint) and pauses())):
            raise _PauseError

    with tempfile.TemporaryDirectory() as scratch, uploader:
        state, out = job.folder.path or Path(scratch), Path(scratch, "model")
        if not job.folder.path and (checkpoint := (job.folder / CHECKPOINT).read()):
            (state / CHECKPOINT).write_bytes(checkpoint)
        try:
            metrics = train(run, out, state, observe, uploader.on_step, uploader.on_note)
        except _EarlyStopError:
            halfway = _halfway_ap(uploader.progress.history)
            return {"status": "stopped", "ap": halfway, "halfway_ap": halfway}
        if uploader.is_main:  # this node has the only copy, so it waits out an outage of S3
            send = partial((job.folder / "model").send, out)
            upload = partial(wait_for_room, job.folder.path or out, send)
            seconds = 0 if job.folder.path else OUTAGE_SECONDS
            retry(upload, lambda error: isinstance(error, OSError), seconds, job.folder.url)
    scores = {"ap": metrics.get("ap"), "halfway_ap": _halfway_ap(uploader.progress.history)}
    return {"status": "complete", "metrics": metrics, **scores}


def _halfway_ap(history: Sequence[LogEntry]) -> float | None:
    for record in history:
        if "ap" in record.metrics and HALFWAY <= record.progress < 1:
            return record.metrics["ap"]
    return None


class _Uploader:
    """Uploads the main worker's progress and checkpoints from a thread, so training never waits.

    Only the latest of each is uploaded. A failed upload is tried again at the next poll.
    """

    def __init__(self, job: TrainingJob, workers: int, is_main: bool) -> None:
        self.folder, self.is_main = job.folder, is_main
        before = job.progress()
        self.progress = JobProgress(
            uuid.uuid4().hex, workers, None, before.fraction, before.history
        )
        self._saved: tuple[int, Path] | None = None  # a step, and its checkpoint on this node
        self._sent: tuple[JobProgress | None, object] = None, None
        self._threads = ExitStack()
        self._send()

    def on_step(self, state: TrainerState) -> None:
        first = state.step if self.progress.first is None else self.progress.first
        fraction = round(state.progress, 4)  # rounded, so that a long run uploads less often
        self.progress = replace(
            self.progress, first=first, fraction=fraction, history=state.history
        )

    def on_note(self, line: str) -> None:
        self.progress = replace(self.progress, notes=f"{self.progress.notes} {line}".lstrip())

    def on_checkpoint(self, event: Event) -> None:
        if event.checkpoint and not self.folder.path:
            self._saved = event.step, event.checkpoint / CHECKPOINT
        self.progress = replace(self.progress, unsaved=not event.checkpoint)

    def _send(self) -> None:
        progress, saved = self.progress, self._saved
        if self.is_main and (progress, saved) != self._sent:
            if saved and saved != self._sent[1]:
                try:
                    (self.folder / CHECKPOINT).write(saved[1].read_bytes())
                except OSError:
                    progress, saved = replace(progress, unsaved=True), None
            (self.folder / "progress.json").write_json(asdict(progress))
            self._sent = progress, saved

    def __enter__(self) -> None:
        self._threads.enter_context(polling(self._send, SEND_SECONDS))

    def __exit__(self, *error: object) -> None:
        self._threads.close()
        with suppress(OSError):
            self._send()
