"""A project folder: its settings, and where each stage puts its output."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.cluster.storage import Storage, StoragePath
from pipeline.config.params import Params, read_params
from scnet.config.presets import read_yaml
from scnet.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
# The folder with a new project's dvc.yaml and params.yaml. A wheel carries the checkout's.
TEMPLATE = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parent


class Project:
    """The paths agree with the `outs` of `dvc.yaml`."""

    def __init__(self, root: Path = Path()) -> None:
        self.root = root.resolve()
        outputs = self.root / "outputs"
        self.code = outputs / "code"
        self.watched = outputs / "watched"
        self.dataset = outputs / "dataset"
        self.pretrain_dataset = outputs / "pretrain-dataset"
        self.backbone = outputs / "backbone"
        self.trained = outputs / "trained"
        self.search = outputs / "search"
        self.finalists = outputs / "finalists"
        self.released = outputs / "released"
        self.reports = self.root / "reports"
        self.job_spec = self.root / ".scnet" / "job.json"
        self.log = self.root / ".scnet" / "scnet.log"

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
        return Storage(StoragePath(str(self.root / ".scnet" / "state")), None, same_code)

    @cached_property
    def stages(self) -> dict[str, Any]:
        """The stages of the project's own `dvc.yaml`."""
        return read_yaml(self.root / "dvc.yaml").get("stages", {})

    def inputs(self, stage: str) -> list[Path]:
        """The outputs of earlier stages that a stage reads."""
        deps = read_yaml(TEMPLATE / "dvc.yaml")["stages"].get(stage, {}).get("deps", ())
        paths = [self.root / path for path in deps if path.startswith("outputs/")]
        return [path for path in paths if path.parent != self.code]
