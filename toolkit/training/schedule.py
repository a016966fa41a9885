"""The learning rate schedules, which also decide when a run stops. The peak rate comes from settings.py."""

import math
from dataclasses import dataclass

_WARM_UP_STEPS = 200
_WARM_UP_SHARE = 0.1  # of a budget too small for the usual warm-up
_DECAY_SHARE = 2 / 3
_FINAL_RATE = 0.01
_MIN_IMPROVEMENT = 0.002  # in dev loss per token; without a floor, noise would keep a run going
_PATIENCE = 3
_CS224N_PATIENCE = 5
_CS224N_TRIALS = 5


@dataclass
class Plateau:
    """The best dev loss, how often the learning rate has been halved, and the validations since the last gain."""

    best_loss: float | None = None
    halvings: int = 0
    stalls: int = 0


class Schedule:
    """The default learning rate schedule, which begins with a linear warm-up.

    With a budget of steps or minutes, the rate then holds, and falls linearly to the budget's end. Without one, it is
    halved at each validation that brings no gain, and three of those in a row end the run.
    """

    def __init__(self, max_steps: int | None, max_minutes: float | None) -> None:
        self._has_budget = max_steps is not None or max_minutes is not None
        self.plateau = Plateau()
        self._max_steps = max_steps or math.inf
        self._max_minutes = max_minutes or math.inf

    def spent(self, steps: int, minutes: float) -> float:
        """Return the share of the step or time budget that is used up, or 0 if there is no budget."""
        return min(1.0, max(steps / self._max_steps, minutes / self._max_minutes))

    def rate_factor(self, steps: int, minutes: float) -> float:
        """Return the next step's learning rate as a share of the peak, given the steps and minutes so far."""
        warm_up = min(1.0, max((steps + 1) / _WARM_UP_STEPS, self.spent(steps + 1, minutes) / _WARM_UP_SHARE))
        if not self._has_budget:
            return warm_up * 0.5**self.plateau.halvings
        return min(warm_up, max(_FINAL_RATE, (1 - self.spent(steps, minutes)) / _DECAY_SHARE))

    def record_dev_loss(self, loss: float) -> bool:
        """Take note of a validation, and return whether training should go back to its best weights."""
        if self._stalls_at(loss, _MIN_IMPROVEMENT):
            self.plateau.halvings += 1
        return False

    def is_over(self, steps: int, minutes: float) -> bool:
        return self.spent(steps, minutes) >= 1 if self._has_budget else self.plateau.stalls >= _PATIENCE

    def _stalls_at(self, loss: float, min_improvement: float) -> bool:
        if self.plateau.best_loss is None or loss < self.plateau.best_loss - min_improvement:
            self.plateau.best_loss = loss
            self.plateau.stalls = 0
        else:
            self.plateau.stalls += 1
        return self.plateau.stalls > 0


class CS224nSchedule(Schedule):
    """The learning rate schedule of Stanford's CS224n, for `--preset course`.

    After five validations without a gain, training goes back to the best weights at half the rate. The fifth time that
    happens, or the end of a budget, stops the run.
    """

    def rate_factor(self, steps: int, minutes: float) -> float:
        return 0.5**self.plateau.halvings

    def record_dev_loss(self, loss: float) -> bool:
        if not self._stalls_at(loss, 0) or self.plateau.stalls < _CS224N_PATIENCE:
            return False
        self.plateau.halvings += 1
        self.plateau.stalls = 0
        return True

    def is_over(self, steps: int, minutes: float) -> bool:
        return self.spent(steps, minutes) >= 1 or self.plateau.halvings >= _CS224N_TRIALS
