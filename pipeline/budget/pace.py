"""Keeps a run to its budget: the last parts take up what the earlier ones gained or lost."""

import time

from pipeline.budget.memo import Memo
from pipeline.project.allocation import Allocation
from pipeline.project.folder import Project
from pipeline.project.ledger import EARLIER_STAGES, IMPORTS, seconds_spent

# The limits of a correction, as fractions of a part's time. A run that was interrupted looks
# early, since a stage's clock starts again.
MOST_CUT, MOST_ADDED = 0.5, 0.25


class Pace:
    """The clock of the `finalists` stage. `identity` tells one run of the budget from another."""

    def __init__(self, project: Project, allocation: Allocation, identity: object) -> None:
        self._project, self._seconds = project, allocation.seconds
        self._started = time.monotonic() - IMPORTS
        self.memo = Memo(project.storage, identity, allocation.seconds)

    def factor(self, part: str) -> float:
        """What to multiply the length of `part` by, now that it is about to start."""
        if self._project.params.own_lengths() or not self._seconds.get(part):
            return 1.0
        return self.memo.once(part, lambda: self._factor(part))

    def _factor(self, part: str) -> float:
        spent = seconds_spent(self._project, (*EARLIER_STAGES, "budget", "train", "search"))
        spent += time.monotonic() - self._started
        parts = list(self._seconds)
        later = sum(self._seconds[name] for name in parts[parts.index(part) + 1 :])
        left = 60 * (self._project.params.minutes or 0) - spent - later
        return round(min(max(left / self._seconds[part], 1 - MOST_CUT), 1 + MOST_ADDED), 2)
