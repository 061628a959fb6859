"""Turns steps or minutes into progress, and says when to validate and to save."""

import math
import time

from scnet.training.recipe import Recipe
from scnet.training.state import Position
from scnet.training.team import Team

_VALIDATION_SHARE = 0.15  # of a run by the clock, at most, for the validations before the last


class Clock:
    """All workers go by the first one's time, so they take every decision at the same step."""

    def __init__(
        self, position: Position, recipe: Recipe, steps: int | None, team: Team, started: float
    ) -> None:
        self.position, self.recipe, self.steps, self.team = position, recipe, steps, team
        self._origin = started - position.seconds
        self._saved_at = position.seconds
        self._validation_cost = 0.0
        self.read()

    def read(self) -> float:
        """Bring the position's time up to date, and return the seconds since the last reading."""
        before = self.position.seconds
        (self.position.seconds,) = self.team.total(
            self.team.leads * (time.monotonic() - self._origin)
        )
        return self.position.seconds - before

    def progress_at(self, step: int) -> float:
        """For a step that is prepared ahead of time."""
        return step / self.steps if self.steps else self.position.progress

    def tick(self, validation_steps: float) -> None:
        """Count a step. Until one is timed, a validation is taken to cost `validation_steps`."""
        position, spent = self.position, self.read()
        position.step += 1
        if self.steps:
            position.progress = position.step / self.steps
            return
        cost = position.validation_seconds or validation_steps * position.seconds / position.step
        self._validation_cost = cost
        reserve = min(cost, self._budget / 2) if position.step > 10 else 0  # first steps are slow
        left = self._budget - reserve - position.seconds
        # This step's part of the time that was left, so pauses do not cut the schedule's end off.
        position.progress += (1 - position.progress) * spent / (spent + max(left, 0) or 1)
        if left <= spent / 2:
            position.progress = 1.0

    def validation_due(self) -> bool:
        reached = math.floor(self.position.progress * self.recipe.validations + 1e-9)
        if reached <= self.position.validations:
            return False
        self.position.validations = reached
        if self.steps or self.position.progress >= 1:
            return True
        cost = self._validation_cost * (self.recipe.validations - 1)
        return cost <= _VALIDATION_SHARE * self._budget

    def checkpoint_due(self, *, validates: bool) -> bool:
        since = self.position.seconds - self._saved_at
        if not validates and since < self.recipe.checkpoint_seconds:
            return False
        self._saved_at = self.position.seconds
        return True

    @property
    def _budget(self) -> float:
        return 60 * (self.recipe.minutes or math.inf)
