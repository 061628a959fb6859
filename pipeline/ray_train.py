"""Runs the one training loop on Ray Train's workers, and follows it from the driver."""

import json
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray.train
from ray.train.torch import TorchTrainer

from pipeline.cluster import connected, is_private, nodes, worker_share
from pipeline.headline import headline
from pipeline.params import Cluster
from pipeline.private_trainer import PrivateTrainer
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.files import read_json, staged_folder
from scnet.progress import progress, say
from scnet.training.defaults import extent_of
from scnet.training.run import Event, Run, train

_MISTAKE = "mistake.txt"


@dataclass(frozen=True)
class Report:
    """An event of the loop, with the metrics of every rank."""

    step: int
    progress: float
    ranks: list[dict[str, Any]]
    saved: bool


def train_on_ray(
    run: Run,
    out: Path,
    state: Path,
    cluster: Cluster,
    title: str = "Training",
    observe: Callable[[Report], None] | None = None,
) -> dict[str, Any]:
    """Train with DDP, write the model folder `out` and return its metrics.

    Checkpoints go through Ray Train's storage, in a folder of `state` that is named after the run
    and removed at the end. A lost worker restarts from there, and so does a second call.
    """
    storage = state.resolve() / run.fingerprint
    journal = storage / "reports.jsonl"
    with connected():
        share = worker_share(nodes(), cluster.workers, most=_most_workers(run))
        build: Any = partial(PrivateTrainer, folder=storage) if is_private() else TorchTrainer
        trainer = build(
            _work,
            train_loop_config={"run": run},
            scaling_config=ray.train.ScalingConfig(
                num_workers=share.count,
                use_gpu=share.gpus > 0,
                resources_per_worker=share.resources,
            ),
            run_config=ray.train.RunConfig(
                name=storage.name,
                storage_path=str(storage.parent),
                failure_config=ray.train.FailureConfig(max_failures=cluster.restarts),
                checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                callbacks=[_Journal(journal)],  # type: ignore[list-item]
            ),
        )
        with _following(journal, title, observe):
            (storage / _MISTAKE).unlink(missing_ok=True)
            result = _fit(trainer)
        if (storage / _MISTAKE).exists():
            raise UserError((storage / _MISTAKE).read_text("utf-8"))
        with staged_folder(out) as folder, result.checkpoint.as_directory() as finished:
            shutil.copytree(finished, folder, dirs_exist_ok=True)
    shutil.rmtree(storage)
    return read_json(out / "metrics.json")


def _most_workers(run: Run) -> int:
    """One image of each mini-batch a worker."""
    return max(extent_of(run.recipe, Dataset(run.dataset)).batch // run.recipe.mini_batches, 1)


def _work(config: dict[str, Any]) -> None:
    """One worker. Its files stay on its own node, and reach the others as checkpoints."""
    with tempfile.TemporaryDirectory() as scratch:
        state, out = Path(scratch) / "state", Path(scratch) / "model"
        if checkpoint := ray.train.get_checkpoint():
            checkpoint.to_directory(state)
            if (state / "model.json").exists():  # the run ended before the driver took its model
                return
        try:
            train(config["run"], out, state, _report)
        except UserError as error:  # every worker meets it, and a restart would meet it again
            ray.train.report({"mistake": str(error)})
        else:
            ray.train.report({}, _checkpoint(out if out.exists() else None))


def _report(event: Event) -> None:
    content = {"step": event.step, "progress": event.progress, "metrics": dict(event.metrics)}
    ray.train.report(content, _checkpoint(event.checkpoint))


def _checkpoint(folder: Path | None) -> ray.train.Checkpoint | None:
    return ray.train.Checkpoint.from_directory(folder) if folder else None


def _fit(trainer: TorchTrainer) -> Any:
    handler = signal.getsignal(signal.SIGINT)
    try:
        return trainer.fit()
    except SystemExit:  # Ray Train answers Ctrl-C with exit status 0, which would pass for success
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, handler)


class _Journal(ray.train.UserCallback):
    """Passes reports from Ray Train's controller, a process on the driver's node, to the driver."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def after_report(self, run_context: Any, metrics: list[dict], checkpoint: Any) -> None:
        if "mistake" in (first := metrics[0]):
            self._path.with_name(_MISTAKE).write_text(first["mistake"], "utf-8")
        elif first:
            ranks = [rank["metrics"] for rank in metrics]
            report = Report(first["step"], first["progress"], ranks, checkpoint is not None)
            with self._path.open("a") as journal:
                journal.write(json.dumps(asdict(report)) + "\n")


@contextmanager
def _following(
    journal: Path, title: str, observe: Callable[[Report], None] | None
) -> Iterator[None]:
    """Show and observe the reports that reach `journal` during the block."""
    journal.parent.mkdir(parents=True, exist_ok=True)
    journal.touch()
    earlier = _reports(journal)
    if saved := [report.step for report in earlier if report.saved]:
        say(f"Resuming from step {saved[-1]}")
    ended = threading.Event()

    def follow() -> None:
        seen, last, note = len(earlier), False, ""
        with progress(title, 1.0) as bar:
            while not last:
                last = ended.wait(0.5)
                for report in _reports(journal, seen):
                    seen, note = seen + 1, headline(report.ranks[0]) or note
                    bar.update(report.progress, note)
                    if observe:
                        observe(report)

    with ThreadPoolExecutor(1) as thread:
        follower = thread.submit(follow)
        try:
            yield
        finally:
            ended.set()
        follower.result()


def _reports(journal: Path, skip: int = 0) -> list[Report]:
    whole_lines = journal.read_text().split("\n")[skip:-1]
    return [Report(**json.loads(line)) for line in whole_lines]
