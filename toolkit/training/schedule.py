"""Decides the learning rate and when to stop."""

import math
from dataclasses import dataclass

_WARM_UP_STEPS = 200
_WARM_UP_SHARE = 0.1  # of a budget too small for the usual warm-up
_DECAY_SHARE = 2 / 3
_FINAL_RATE = 0.01
_LEAST_GAIN = 0.002  # in dev loss per token; without a floor, noise would keep a run going
_PATIENCE = 3
_COURSE_PATIENCE = 5
_COURSE_TRIALS = 5


@dataclass
class Plateau:
    """What a schedule remembers of the dev scores."""

    best_loss: float | None = None
    halvings: int = 0
    stalls: int = 0


class Schedule:
    """With a budget: warm up, hold, then fall linearly to its end. Without: halve the rate whenever dev stalls."""

    def __init__(self, max_steps: int | None, max_minutes: float | None) -> None:
        self.has_budget = max_steps is not None or max_minutes is not None
        self.plateau = Plateau()
        self._max_steps = max_steps or math.inf
        self._max_minutes = max_minutes or math.inf

    def spent(self, steps: int, minutes: float) -> float:
        """The share of the budget that is used up."""
        return min(1.0, max(steps / self._max_steps, minutes / self._max_minutes))

    def rate_factor(self, steps: int, minutes: float) -> float:
        """The share of the peak rate for the step after `steps`."""
        warm_up = min(1.0, max((steps + 1) / _WARM_UP_STEPS, self.spent(steps + 1, minutes) / _WARM_UP_SHARE))
        if not self.has_budget:
            return warm_up * 0.5**self.plateau.halvings
        return min(warm_up, max(_FINAL_RATE, (1 - self.spent(steps, minutes)) / _DECAY_SHARE))

    def record_dev_loss(self, loss: float) -> bool:
        """Returns whether training should go back to its best weights."""
        if self._stalls_at(loss, _LEAST_GAIN):
            self.plateau.halvings += 1
        return False

    def is_over(self, steps: int, minutes: float) -> bool:
        return self.spent(steps, minutes) >= 1 if self.has_budget else self.plateau.stalls >= _PATIENCE

    def _stalls_at(self, loss: float, least_gain: float) -> bool:
        if self.plateau.best_loss is None or loss < self.plateau.best_loss - least_gain:
            self.plateau.best_loss, self.plateau.stalls = loss, 0
        else:
            self.plateau.stalls += 1
        return self.plateau.stalls > 0


class CourseSchedule(Schedule):
    """After five stalls, go back to the best weights at half the rate. The fifth time, or a budget, ends the run."""

    def rate_factor(self, steps: int, minutes: float) -> float:
        return 0.5**self.plateau.halvings

    def record_dev_loss(self, loss: float) -> bool:
        if not self._stalls_at(loss, 0) or self.plateau.stalls < _COURSE_PATIENCE:
            return False
        self.plateau.halvings, self.plateau.stalls = self.plateau.halvings + 1, 0
        return True

    def is_over(self, steps: int, minutes: float) -> bool:
        return self.spent(steps, minutes) >= 1 or self.plateau.halvings >= _COURSE_TRIALS
