"""The installed code, as something that a project's results depend on."""

import os
import sysconfig
from pathlib import Path

import pipeline
import scnet
from scnet.files import digest

PACKAGES = {package.__name__: Path(package.__path__[0]).resolve() for package in (scnet, pipeline)}
LINKS = ".code"
_TRAINING = ("data", "evaluation", "inference", "model", "training")


def use_own_commands() -> None:
    """Let DVC's stages find the `scnet` of this environment, whether or not it is activated."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])


def link_code(root: Path, links: str = LINKS) -> None:
    """Link `root/.code` to the installed packages, so that DVC sees an upgrade as a change."""
    (root / links).mkdir(exist_ok=True)
    for name, folder in PACKAGES.items():
        link = root / links / name
        link.unlink(missing_ok=True)
        link.symlink_to(folder, target_is_directory=True)


def code_of(*parts: str) -> list[bytes]:
    """The source files of these subpackages of `scnet`, in a fixed order."""
    files = (path for part in parts for path in (PACKAGES["scnet"] / part).rglob("*.py"))
    return [path.read_bytes() for path in sorted(files)]


def training_code() -> str:
    """A digest of the code that decides a run's result. Other code's results are not reused."""
    return digest(*code_of(*_TRAINING))
