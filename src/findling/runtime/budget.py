"""The time that a training may take, and the clock that measures it."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from findling.errors import FindlingError
from findling.runtime.kernels.jit import compile_seconds
from findling.runtime.progress import Progress

log = logging.getLogger(__name__)


class Stopwatch:
    """The seconds since `started`, a reading of `time.monotonic`, less any spent compiling."""

    def __init__(self, started: float | None = None) -> None:
        self.started = time.monotonic() if started is None else started
        self._seconds_left_out = -compile_seconds()
        self._paused_at: float | None = None

    def elapsed(self) -> float:
        if self._paused_at is not None:
            return self._paused_at
        return time.monotonic() - self.started - compile_seconds() - self._seconds_left_out

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock, for a download or other work that is done only once."""
        outer, self._paused_at = self._paused_at, (paused_at := self.elapsed())
        try:
            yield
        finally:
            self._paused_at = outer
            self._seconds_left_out += self.elapsed() - paused_at


class Budget:
    """A limit of so many `seconds` on a `clock`. Once `progress` is interrupted, none are left.

    The budget of one stage has the budget of the `whole` training, and reports cuts to it.
    """

    def __init__(
        self,
        seconds: float | None = None,
        progress: Progress | None = None,
        clock: Stopwatch | None = None,
        whole: "Budget | None" = None,
    ) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self.progress, self.clock = progress or Progress(), clock or Stopwatch()
        self._whole, self._cut_short = whole or self, False

    @property
    def is_limited(self) -> bool:
        return self.seconds < math.inf

    @property
    def interrupted(self) -> bool:
        return self.progress.interrupted

    @property
    def cut_short(self) -> bool:
        """Whether any work was left out for lack of time."""
        return self._whole._cut_short

    def elapsed(self) -> float:
        return self.clock.elapsed()

    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else self.seconds - self.elapsed()

    def is_spent(self, reserve: float = 0.0) -> bool:
        """Whether no more than `reserve` seconds are left."""
        return self.seconds_left() <= reserve

    def mark_cut_short(self, cut_short: bool = True) -> None:
        self._whole._cut_short = cut_short

    def stop_if_spent(self, reserve: float = 0.0) -> bool:
        """Record a cut if `is_spent`, and then return True: the caller must leave its work out."""
        if (spent := self.is_spent(reserve)) and not self.interrupted:
            self.mark_cut_short()
        return spent

    def for_stage(self, fraction: float) -> "Budget":
        """A budget that ends once this fraction of the time that is left has passed."""
        deadline = self.elapsed() + fraction * self.seconds_left()
        return Budget(deadline, self.progress, self.clock, whole=self)

    def report(
        self, activity: str, done: float, step: int | None = None, loss: float | None = None
    ) -> None:
        """Report progress, as at least the fraction of the budget that is spent."""
        if step is not None and loss is not None:
            self.progress.report_loss(step, loss)
        self.progress.report(activity, done, self.elapsed() / self.seconds, self.seconds_left())

    def too_short(self) -> BaseException:
        """The exception to raise when the time is up before there is any model."""
        if self.interrupted:
            log.warning("Stopped before this method had a model.")
            return KeyboardInterrupt()
        seconds, elapsed = self._whole.seconds, self.elapsed()
        if self._whole is self or not self._whole.is_limited:
            purpose, enough = "any model of this data", max(10, 3 * elapsed)
        else:
            purpose, enough = "all the stages of this method", max(30, 3 * seconds, 3 * elapsed)
        return FindlingError(
            f"A budget of {seconds:g} s is too short for {purpose}. "
            f"Give it {math.ceil(enough)} s or more."
        )
