"""Fitting a schedule into a budget. It is run faster, not cut off, so the rate still falls."""

from collections import deque
from statistics import fmean

from findling.runtime.budget import Budget

_SETTLING_STEPS, _REMEMBERED_STEPS = 3, 25


class Pacer:
    def __init__(self, steps: int, budget: Budget) -> None:
        self._steps, self._budget = steps, budget
        self._durations: deque[float] = deque(maxlen=_REMEMBERED_STEPS)
        self._taken = 0

    @property
    def seconds_a_step(self) -> float:
        return fmean(self._durations or [0])

    def advance(self, done: float, seconds: float, reserve: float) -> float:
        """The share of the schedule that is done, after one more step that took `seconds`."""
        self._taken += 1
        if self._taken > _SETTLING_STEPS:  # The first are slow, and say little of the pace.
            self._durations.append(seconds)
        left = self._budget.seconds - self._budget.elapsed() - reserve
        hurried = (1 - done) * self.seconds_a_step / max(left, self.seconds_a_step, 1e-9)
        if hurried > 1 / self._steps:
            self._budget.mark_cut_short()
        done += max(hurried, 1 / self._steps)
        return 1.0 if done > 1 - 0.5 / self._steps else done
