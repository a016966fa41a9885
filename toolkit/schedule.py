"""Decides the learning rate and when to stop."""

import math

_WARM_UP_STEPS = 200
_WARM_UP_SHARE = 0.1  # of a budget too small for the usual warm-up
_DECAY_SHARE = 2 / 3
_FINAL_RATE = 0.01
_LEAST_GAIN = 0.002  # in dev loss per token; without a floor, noise would keep a run going
_PATIENCE = 3


class Schedule:
    """With a budget: warm up, hold, then fall linearly to its end. Without: halve the rate whenever dev stalls."""

    def __init__(self, max_steps: int | None, max_minutes: float | None) -> None:
        self.has_budget = max_steps is not None or max_minutes is not None
        self._max_steps = max_steps or math.inf
        self._max_minutes = max_minutes or math.inf
        self._best_loss = math.inf
        self._halvings = 0
        self._stalls = 0

    def spent(self, steps: int, minutes: float) -> float:
        """The share of the budget that is used up."""
        return min(1.0, max(steps / self._max_steps, minutes / self._max_minutes))

    def rate_factor(self, steps: int, minutes: float) -> float:
        """The share of the peak rate for the step after `steps`."""
        warm_up = min(1.0, max((steps + 1) / _WARM_UP_STEPS, self.spent(steps + 1, minutes) / _WARM_UP_SHARE))
        if not self.has_budget:
            return warm_up * 0.5**self._halvings
        return min(warm_up, max(_FINAL_RATE, (1 - self.spent(steps, minutes)) / _DECAY_SHARE))

    def record_dev_loss(self, loss: float) -> None:
        if loss < self._best_loss - _LEAST_GAIN:
            self._best_loss, self._stalls = loss, 0
        else:
            self._stalls += 1
            self._halvings += 1

    def is_over(self, steps: int, minutes: float) -> bool:
        return self.spent(steps, minutes) >= 1 if self.has_budget else self._stalls >= _PATIENCE
