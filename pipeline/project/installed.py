"""Connects a project to the installed scnet: its command and its code."""

import os
import sysconfig
from pathlib import Path

from pipeline.dependencies import PACKAGES
from pipeline.platforms import make_link

LINKS = ".code"


def use_own_commands() -> None:
    """Let DVC's stages find the `scnet` of this environment, whether or not it is activated."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])


def link_code(root: Path, links: str = LINKS) -> None:
    """Link `root/.code` to the installed packages, so that DVC sees an upgrade as a change."""
    (root / links).mkdir(exist_ok=True)
    for name, folder in PACKAGES.items():
        make_link(root / links / name, folder)
