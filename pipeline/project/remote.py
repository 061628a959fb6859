"""DVC's own settings for a project: whether it has git, and the storage as its remote."""

from pathlib import Path

from dvc.config import Config

from pipeline.project.folder import Project

REMOTE = "scnet"


def link_remote(project: Project) -> None:
    """Let `dvc push` and `dvc pull` use `cluster.storage`, unless they have a remote already."""
    if not project.shared:
        return
    config, url = Config(str(project.root / ".dvc")), (project.shared / "dvc").url
    if config["remote"].get(REMOTE, {}).get("url") == url:
        return
    has_default = "remote" in config["core"]
    with config.edit("local") as local:
        local["remote"].setdefault(REMOTE, {})["url"] = url
        if not has_default:
            local["core"]["remote"] = REMOTE


def use_git(root: Path) -> None:
    """In the local file only: Ray uploads a project without it and without .git, and DVC would
    refuse such a copy."""
    with Config(str(root / ".dvc")).edit("local") as local:
        local["core"]["no_scm"] = False
