"""The installed code that a result depends on."""

from pathlib import Path

import pipeline
import scnet
from scnet.files import digest

PACKAGES = {package.__name__: Path(package.__path__[0]).resolve() for package in (scnet, pipeline)}
_TRAINING = ("data", "evaluation", "inference", "model", "training")


def code_of(*parts: str) -> list[bytes]:
    """The source files of these subpackages of `scnet`, in a fixed order."""
    files = (path for part in parts for path in (PACKAGES["scnet"] / part).rglob("*.py"))
    return [path.read_bytes() for path in sorted(files)]


def training_code() -> str:
    """A digest of the code that decides a run's result. Other code's results are not reused."""
    return digest(*code_of(*_TRAINING))
