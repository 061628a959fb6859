"""The description of a submitted job, and the bundle of files that is uploaded with it."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pipeline.cluster.storage import StoragePath
from pipeline.dependencies import PACKAGES
from pipeline.project.folder import TEMPLATE
from scnet.config.presets import CONF
from scnet.files import read_json, write_json
from scnet.settings import parse

SPEC = Path("pipeline/submission/spec.json")  # paths inside a bundle
PROJECT = Path("pipeline/submission/project")
TEMPLATE_FILES = ("dvc.yaml", "params.yaml", ".dvcignore", ".dvc/config")
RESULTS = ("dvc.lock", "reports")  # what DVC's cache does not carry


@dataclass(frozen=True)
class JobSpec:
    job: str
    address: str
    machine: str  # the one that submitted it
    home: str  # the project's folder there
    storage: str | None  # if set, the job runs on a copy and returns its results here
    done: tuple[str, ...] = ()  # stages that already ran on the submitting machine
    tracking: str | None = None
    commit: str | None = None

    @classmethod
    def read(cls, path: Path) -> JobSpec:
        return parse(cls, read_json(path), str(path))

    @property
    def results(self) -> StoragePath | None:
        return StoragePath(self.storage) / "jobs" / self.job if self.storage else None

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))


def write_bundle(folder: Path, spec: JobSpec) -> list[str]:
    """Write the job's `py_modules`: the installed scnet, so that the cluster runs the same code.

    The project's files go inside those modules, not in a `working_dir`. Each node unpacks that
    anew, so a second node on the same machine would delete it under the running job.
    """
    for name, package in PACKAGES.items():
        shutil.copytree(package, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    spec.write(folder / SPEC)
    copy_files(TEMPLATE, folder / "pipeline" / "template", TEMPLATE_FILES)
    shutil.copytree(CONF, folder / "scnet" / "conf", dirs_exist_ok=True)
    if spec.storage:  # DVC's own settings may hold credentials, so the job takes the template's
        own = [name for name in TEMPLATE_FILES if name != ".dvc/config"]
        copy_files(Path(spec.home), folder / PROJECT, (*own, "conf", *RESULTS))
        copy_files(TEMPLATE, folder / PROJECT, [".dvc/config"])
    return [str(folder / name) for name in PACKAGES]


def copy_files(source: Path, target: Path, names: Sequence[str]) -> None:
    """Copy each of `names` to `target`, if `source` has it."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name, dirs_exist_ok=True)
        elif (source / name).exists():
            shutil.copyfile(source / name, target / name)
