"""A clone may have the prepared data, from `dvc pull`, and not the source that it came from.

DVC would delete the prepared data and then fail. So the stage that reads the source is frozen
for as long as the source is absent.
"""

from pathlib import Path

from pipeline.config.sources import DataSource, is_preset
from pipeline.project.folder import Project
from scnet.config.presets import dotted, read_yaml
from scnet.errors import UserError
from scnet.settings import parse

SOURCE_KEYS = {"prepare": "data.source", "prepare_pretrain": "pretrain.source"}
FROZEN = "frozen_by_scnet"  # in a stage's `meta`, which tells it from a stage that the user froze


def named_sources(project: Project) -> dict[str, Path]:
    """What `params.yaml` names as the source of each stage that has one."""
    sources = project.params.data.source, project.params.pretrain.source
    return {stage: source for stage, source in zip(SOURCE_KEYS, sources, strict=True) if source}


def locate(root: Path, source: Path) -> DataSource:
    """Like `read_source`, with no check that the images are there."""
    if is_preset(root, source) and (root / source).is_file():
        return parse(DataSource, read_yaml(root / source), str(source))
    return DataSource(path=source)


def absent_sources(project: Project) -> dict[str, Path]:
    """By stage, the sources that were prepared elsewhere, and that neither git nor DVC brings."""
    lock, absent = project.root / "dvc.lock", {}
    locked = read_yaml(lock).get("stages", {}) if lock.is_file() else {}
    for stage, named in named_sources(project).items():
        prepared = dotted(locked.get(stage, {}).get("params", {}).get("params.yaml", {}))
        source = locate(project.root, named)
        if (
            not source.path
            or source.download
            or Path(prepared.get(SOURCE_KEYS[stage], "")) != named
        ):
            continue
        path = project.root / source.path
        if not path.exists() and not any(Path(f"{p}.dvc").is_file() for p in (path, *path.parents)):
            absent[stage] = source.path
    return absent


def frozen_stages(project: Project) -> set[str]:
    stages = {name: project.stages.get(name, {}) for name in SOURCE_KEYS}
    return {n for n, s in stages.items() if s.get("frozen") and FROZEN in s.get("meta", {})}


def check_frozen(project: Project, running: str) -> None:
    """A stage that stayed frozen beside its source would ignore new labels."""
    frozen = frozen_stages(project)
    if frozen and (stale := frozen - absent_sources(project).keys()):
        raise UserError(
            f"The stage {min(stale)} was frozen in a copy of the project that lacked its source. "
            f"Run `scnet init .` to let it read {SOURCE_KEYS[min(stale)]} again."
        )
    if running in frozen:
        raise UserError(f"{SOURCE_KEYS[running]} is not on this machine, so {running} cannot run.")
