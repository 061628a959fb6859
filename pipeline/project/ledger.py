"""How long each stage took when it last ran here. A time budget is kept by these figures."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pipeline.project.folder import Project
from scnet.files import read_json, write_json

EARLIER_STAGES = ("hash_code", "watch", "prepare", "prepare_pretrain", "pretrain")  # than `budget`
IMPORTS = 6.0  # seconds that a stage runs before its own code starts
_AROUND_A_STAGE = 2.0  # seconds that DVC and Python take before and after it


@contextmanager
def clocked(project: Project, stage: str, started: float) -> Iterator[None]:
    """`started` is the reading of `time.monotonic` when the stage's command began."""
    yield
    write_json(project.ledger / f"{stage}.json", time.monotonic() - started + _AROUND_A_STAGE)


def seconds_spent(project: Project, stages: Iterable[str]) -> float:
    files = (project.ledger / f"{stage}.json" for stage in stages)
    return sum(read_json(file) for file in files if file.exists())
