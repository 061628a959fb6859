"""Turns steps or minutes into progress, and says when to validate and to save."""

import math
import time

from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.state import TrainerState

_VALIDATION_SHARE = 0.15  # the most of a time-limited run that intermediate validations may take


class Clock:
    """All workers use rank 0's time, so they take every decision at the same step."""

    def __init__(
        self,
        state: TrainerState,
        recipe: Recipe,
        steps: int | None,
        group: ProcessGroup,
        started: float,
    ) -> None:
        self.state, self.recipe, self.steps, self.group = (
            state,
            recipe,
            steps,
            group,
        )
        self._origin = started - state.seconds
        self._saved_at = state.seconds
        self._validation_cost = 0.0
        self.read()
        self._set_up = 0.0 if state.step else state.seconds  # the time before the first step

    def read(self) -> float:
        """Bring the state's time up to date, and return the seconds since the last reading."""
        before = self.state.seconds
        (self.state.seconds,) = self.group.total(
            self.group.is_main * (time.monotonic() - self._origin)
        )
        return self.state.seconds - before

    def progress_at(self, step: int) -> float:
        """The progress for a prefetched step. A time-limited run uses its current progress."""
        return step / self.steps if self.steps else self.state.progress

    def tick(self, validation_steps: float) -> None:
        """Count a step. Until a validation is timed, assume it takes `validation_steps` steps."""
        state, spent = self.state, self.read()
        state.step += 1
        if self.steps:
            state.progress = state.step / self.steps
            return
        a_step = (state.seconds - self._set_up) / state.step
        cost = state.validation_seconds or validation_steps * a_step
        self._validation_cost = cost
        reserve = min(cost, self._budget / 2) if state.step > 10 else 0  # first steps are slow
        left = self._budget - reserve - state.seconds
        # Advance by this step's share of the remaining time, so that a pause compresses the rest
        # of the schedule and does not cut off its end.
        state.progress += (1 - state.progress) * spent / (spent + max(left, 0) or 1)
        if left <= spent / 2:
            state.progress = 1.0

    def validation_due(self) -> bool:
        reached = math.floor(self.state.progress * self.recipe.validations + 1e-9)
        if reached <= self.state.validations:
            return False
        self.state.validations = reached
        if self.steps or self.state.progress >= 1:
            return True
        cost = self._validation_cost * (self.recipe.validations - 1)
        return cost <= _VALIDATION_SHARE * self._budget

    def checkpoint_due(self, *, validates: bool) -> bool:
        since = self.state.seconds - self._saved_at
        if not validates and since < self.recipe.checkpoint_seconds:
            return False
        self._saved_at = self.state.seconds
        return True

    @property
    def _budget(self) -> float:
        return 60 * (self.recipe.minutes or math.inf)
