"""The datasets that `params.yaml` names: a path, or a preset in `conf/data/`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scnet.config.presets import read_yaml
from scnet.data.archives import ARCHIVE_SUFFIX
from scnet.errors import UserError
from scnet.settings import parse


@dataclass(frozen=True)
class Generated:
    kind: Literal["detection", "classification"]
    train: int
    val: int
    size: int
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.train, self.val) < 1 or self.size < 32 or self.seed < 0:
            raise UserError("generate needs images in both splits, 32 px or more, and a seed >= 0.")


@dataclass(frozen=True)
class DataSource:
    """Generated images, or a dataset at `path` that may need a `download`, or no data at all."""

    generate: Generated | None = None
    path: Path | None = None
    download: Literal["coco"] | None = None
    mirror: str | None = None

    def __post_init__(self) -> None:
        if self.generate and self.path:
            raise UserError("give `generate` or `path`, not both.")
        if self.download and not self.path:
            raise UserError("`download` needs the `path` to download to.")

    @property
    def is_none(self) -> bool:
        return not (self.generate or self.path)


def read_source(root: Path, source: Path, key: str) -> DataSource:
    """What the setting `key` names. Paths are relative to the project's `root`."""
    path = root / source
    if not path.exists():
        raise UserError(f"{key}: {path} does not exist.")
    if not is_preset(root, source):
        check_watchable(path, key)
        return DataSource(path=path)
    preset = parse(DataSource, read_yaml(path), str(source))
    if preset.path and "watch" not in read_yaml(root / "dvc.yaml")["stages"]:
        raise UserError(
            f"{key}: this project has no `watch` stage, so DVC would miss an edit in "
            f"{preset.path}. Name that folder itself, or make a project with `scnet init --data`."
        )
    return preset


def is_preset(root: Path, source: Path) -> bool:
    return (root / source).parent == root / "conf" / "data"


def check_watchable(path: Path, key: str) -> None:
    """DVC hashes only `path`. If that were an index file, it would miss an edited label."""
    if path.is_file() and not ARCHIVE_SUFFIX.search(path.name):
        raise UserError(f"{key}: name the dataset's folder or archive, not the file {path}.")
