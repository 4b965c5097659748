"""Showing how far a long job is: a bar on a terminal, and a line now and then in a log."""

import math
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

_SECONDS_BETWEEN_LINES = 10
_AVERAGED_STEPS = 20  # The loss of one batch jumps about too much to read.


def tell(message: str) -> None:
    """Print to standard error. The work goes on if nobody reads that any more."""
    try:
        print(message, file=sys.stderr)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Discard a stream's output, so that flushing it at exit does not fail a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def showing_progress() -> Iterator[Callable[[str, float, float], None]]:
    """Yields a callback that takes the activity, the fraction done and the seconds left."""
    if not sys.stderr.isatty():
        yield _Display(_Lines())
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    activity_column = TextColumn("{task.description}", markup=False)
    columns = activity_column, BarColumn(), TaskProgressColumn(), "{task.fields[note]}"
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1, note="")
        yield _Display(
            lambda activity, done, note: bar.update(
                task, description=activity, completed=done, note=note
            )
        )


class _Display:
    """Gives `show` the activity, the fraction done, and a note of the loss and the time left."""

    def __init__(self, show: Callable[[str, float, str], None]) -> None:
        self._show, self._loss_text = show, ""
        self._losses: deque[float] = deque(maxlen=_AVERAGED_STEPS)

    def show_loss(self, step: int, loss: float) -> None:
        self._losses.append(loss)
        self._loss_text = f"at step {step}, loss {sum(self._losses) / len(self._losses):.3f} "

    def __call__(self, activity: str, done: float, seconds: float) -> None:
        self._show(activity, done, self._loss_text + _time_left(seconds))
        self._loss_text = ""


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, activity: str, done: float, note: str) -> None:
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            tell(f"{activity}: {done:.0%} {note}".rstrip())


def _time_left(seconds: float) -> str:
    if not math.isfinite(seconds):
        return ""
    return f"({math.ceil(seconds)} s left)" if seconds < 120 else f"({seconds / 60:.0f} min left)"
