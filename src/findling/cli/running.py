"""Progress and stop signals for a command that works through pictures or video."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from findling.cli.progress import showing_progress
from findling.runtime.progress import Progress


@contextmanager
def running(output: Path | None, stoppable: bool = True) -> Iterator[Progress]:
    """A `Progress` that is shown. If the run is `stoppable`, Ctrl-C only asks it to finish up."""
    progress = Progress()
    with ExitStack() as stack:
        if output or not sys.stdout.isatty():  # A bar would garble rows on the same screen.
            progress.callback = stack.enter_context(showing_progress())
        if stoppable:
            stack.enter_context(progress.catching_interrupt())
        yield progress
