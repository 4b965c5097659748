"""The time of each frame, on a clock that runs slow where frames are sparse."""

import math
from numbers import Real

from findling.errors import FindlingError

SLOWEST_FPS = 6.0
"""Sparser frames count as coming at this rate. By their true times a target could be anywhere."""


class Clock:
    """`fps` times the frames that come without a time."""

    def __init__(self, fps: float) -> None:
        self._period = self._true_step = 1 / fps
        self._true_time = self._time = -math.inf

    def tick(self, true_time: float | None) -> float:
        """The time of the next frame. A single long pause counts in full."""
        last = self._true_time
        is_first = last == -math.inf
        if true_time is None:
            true_time = 0.0 if is_first else last + self._period
        if not (isinstance(true_time, Real) and last < true_time < math.inf):
            raise FindlingError(f"The time {true_time} is not after the last frame's, {last}.")
        behind = skipped = 0.0
        if not is_first:
            step = true_time - last
            usual, self._true_step = min(self._true_step, step), step
            behind, skipped = last - self._time, step * max(1 - 1 / (usual * SLOWEST_FPS), 0)
        self._true_time, self._time = true_time, true_time - behind - skipped
        return self._time
