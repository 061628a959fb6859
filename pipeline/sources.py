"""The datasets that `params.yaml` names: a path, or a preset in `conf/data/`."""

import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pipeline.presets import read_yaml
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
class Source:
    """Generated images, or those at `path`, which `download` fills first. Neither means no data."""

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


def read_source(root: Path, source: Path, key: str) -> Source:
    """What the setting `key` names. Paths are relative to the project's `root`."""
    path = root / source
    if not path.exists():
        raise UserError(f"{key}: {path} does not exist.")
    if path.parent != root / "conf" / "data":
        check_watchable(path, key)
        return Source(path=path)
    preset = parse(Source, read_yaml(path), str(source))
    if preset.path and "watch" not in read_yaml(root / "dvc.yaml")["stages"]:
        raise UserError(
            f"{key}: this project has no `watch` stage, so DVC would miss an edit in "
            f"{preset.path}. Name that folder itself, or make a project with `scnet init --data`."
        )
    return preset


def check_watchable(path: Path, key: str) -> None:
    """DVC watches the path alone, so through an index file it would miss an edited label."""
    if path.is_file() and not ARCHIVE_SUFFIX.search(path.name):
        raise UserError(f"{key}: name the dataset's folder or archive, not the file {path}.")


def check_present(root: Path, source: Source, key: str) -> None:
    if source.path and not source.download and not (root / source.path).exists():
        raise UserError(f"{key}: put the dataset at {root / source.path}, or name another.")


def folder_of(root: Path, source: Source) -> Path:
    """Where the images at `path` lie, once any download is complete."""
    assert source.path
    if not source.download:
        return root / source.path
    from scnet.data.download import fetch_coco

    return fetch_coco(root / source.path, source.mirror)


def prepare_source(
    root: Path,
    source: Source,
    out: Path,
    kind: str,
    layout: str | None = None,
    use_ray: bool | None = None,
) -> None:
    """Generate, download or find the images, and pack them into `out`."""

    from pipeline.ray_data import prepare_dataset
    from scnet.data.demo import write_demo

    with tempfile.TemporaryDirectory() as scratch:
        if source.path is None:
            assert source.generate
            raw = Path(scratch) / "demo"
            write_demo(raw, **asdict(source.generate))
        else:
            raw = folder_of(root, source)
        dataset = prepare_dataset(raw, out, layout=layout, use_ray=use_ray)
    if dataset.kind != kind:
        shutil.rmtree(out)
        raise UserError(f"{source.path or 'The demo set'} holds {dataset.kind} data, not {kind}.")
