"""Calls to DVC. They use its command line, since most of its Python API is private."""

import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from pipeline.project.folder import Project
from scnet.errors import UserError

REMOTE = "scnet"
_DVC = (sys.executable, "-P", "-m", "dvc")


def dvc(root: Path, *arguments: str) -> int:
    """Run a DVC command in `root`, and return its exit status."""
    return subprocess.run([*_DVC, *arguments], cwd=root).returncode


def _output(root: Path, *arguments: str) -> list[str]:
    done = subprocess.run([*_DVC, *arguments], cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"`dvc {arguments[0]}` failed in {root}: {done.stderr.strip()}")
    return done.stdout.splitlines()


def stages_in_order(root: Path) -> list[str]:
    """The project's stages, each after those that it depends on."""
    graph = TopologicalSorter[str]()
    for line in _output(root, "dag", "--dot"):
        if names := re.findall('"(.+?)"', line):  # "stage"; or "earlier" -> "stage";
            graph.add(names[-1], *names[:-1])
    return list(graph.static_order())


def link_remote(project: Project) -> None:
    """Make `cluster.storage` a DVC remote. It becomes the default, unless there is one already."""
    if not project.shared:
        return
    config, url = _output(project.root, "config", "--list"), (project.shared / "dvc").url
    if f"remote.{REMOTE}.url={url}" not in config:
        _output(project.root, "config", "--local", f"remote.{REMOTE}.url", url)
        if not any(line.startswith("core.remote=") for line in config):
            _output(project.root, "config", "--local", "core.remote", REMOTE)


def use_git(root: Path) -> None:
    """Set in the local file only, since Ray uploads a project without that file and .git."""
    _output(root, "config", "--local", "core.no_scm", "false")
