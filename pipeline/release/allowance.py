"""The time that a release may take, less what its last steps will need."""

import math
import time

from pipeline.project.folder import Project
from scnet.data.shards import Dataset
from scnet.files import read_json

_FIXED_SECONDS = 12.0  # for starting the stage, and for the least timing
_POINT_SECONDS = 1.5  # for timing a candidate and registering it


class Allowance:
    """Starts when it is made. Without `release.minutes` or a planned time, it never runs out."""

    def __init__(self, project: Project, dataset: Dataset) -> None:
        plan, minutes = project.finalists / "plan.json", project.params.release.minutes
        planned = read_json(plan).get("release_seconds") if plan.exists() else None
        seconds = planned if minutes is None else 60 * minutes
        self._end = math.inf if seconds is None else time.monotonic() + seconds - _FIXED_SECONDS
        tested = len(dataset.split("test")) if "test" in dataset.splits else 0
        self._test_share = tested / len(dataset.split("val"))

    def has_room(self, scoring_seconds: float, export_seconds: float) -> bool:
        """Whether there is time for one more candidate that takes so long."""
        needed = export_seconds + scoring_seconds + self._later(scoring_seconds)
        return time.monotonic() + needed < self._end

    def reserve_for(self, scoring_seconds: float) -> None:
        self._end -= self._later(scoring_seconds)

    def _later(self, scoring_seconds: float) -> float:
        """The seconds for timing a candidate, scoring it on the test split and registering it."""
        return _POINT_SECONDS + self._test_share * scoring_seconds
