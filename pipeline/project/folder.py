"""A project folder: its settings, and where each stage puts its output."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pipeline.cluster.storage import Storage, StoragePath
from pipeline.config.params import Params, read_params
from pipeline.experiments import home_of
from scnet.config.presets import read_yaml
from scnet.errors import UserError
from scnet.files import digest
from scnet.progress import say

_PACKAGE = Path(__file__).resolve().parents[1]
# The folder with a new project's dvc.yaml and params.yaml. A wheel carries the checkout's.
TEMPLATE = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parent

BUDGETED = ("train", "search", "finalists")  # the stages that read the `budget` stage's output


class Project:
    """The paths agree with the `outs` of `dvc.yaml`."""

    def __init__(self, root: Path = Path()) -> None:
        self.root = root.resolve()
        self.home = home_of(root)  # differs from `root` in a DVC experiment's temporary copy
        self._private = self.home / ".scnet"
        outputs = self.root / "outputs"
        self.workspace = outputs / "workspace.json"
        self.code = outputs / "code"
        self.watched = outputs / "watched"
        self.dataset = outputs / "dataset"
        self.pretrain_dataset = outputs / "pretrain-dataset"
        self.backbone = outputs / "backbone"
        self.budget = outputs / "budget"
        self.trained = outputs / "trained"
        self.search = outputs / "search"
        self.finalists = outputs / "finalists"
        self.released = outputs / "released"
        self.reports = self.root / "reports"
        self.job_spec = self.root / ".scnet" / "job.json"
        self.data_history = self._private / "datasets"
        self.starts = self._private / "starts"
        self.ledger = self.root / ".scnet" / "seconds"
        self.log = self._private / "scnet.log"

    @cached_property
    def params(self) -> Params:
        path = self.root / "params.yaml"
        if not path.is_file():
            raise UserError(f"{self.root} has no params.yaml. Make a project with `scnet init`.")
        return read_params(path)

    @property
    def shared(self) -> StoragePath | None:
        return StoragePath(url) if (url := self.params.cluster.storage) else None

    @property
    def storage(self) -> Storage:
        """Where jobs are kept. It is outside `outputs/`, which DVC clears before a stage runs."""
        same_code = self.stages.get("hash_code", {}).get("meta", {}).get("same_code", {})
        if shared := self.shared:
            return Storage(shared / "state" / self.params.name, shared / "inputs", same_code)
        return Storage(StoragePath(str(self._private / "state")), None, same_code)

    @cached_property
    def stages(self) -> dict[str, Any]:
        """The stages of the project's own `dvc.yaml`."""
        return read_yaml(self.root / "dvc.yaml").get("stages", {})

    def inputs(self, stage: str) -> list[Path]:
        """The outputs of earlier stages that a stage reads."""
        deps = read_yaml(TEMPLATE / "dvc.yaml")["stages"].get(stage, {}).get("deps", ())
        paths = [self.root / path for path in deps if path.startswith("outputs/")]
        if stage == "budget":
            paths += [self.dataset, self.backbone]
        elif self.params.minutes and stage in BUDGETED:
            paths.append(self.budget)
        return [path for path in paths if path.parent != self.code]

    def has_seen(self, file: Path) -> bool:
        """Whether an output's `file`, as it is now, was made or taken in here before."""
        return self._receipt(file).exists()

    def mark_seen(self, file: Path) -> None:
        StoragePath(str(self._receipt(file))).write(b"")

    def _receipt(self, file: Path) -> Path:
        return self._private / "seen" / digest(file.read_bytes())

    @contextmanager
    def lock(self, name: str, key: str = "") -> Iterator[None]:
        """Waits for any other process of this project that holds the same lock."""
        (folder := self._private / "locks").mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f"{name}{key}")
        try:
            lock.acquire(timeout=5)
        except Timeout:
            say(f"Waiting for another run of this project to finish its work on `{name}`.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
