"""What a command that works through pictures or video does while it runs."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from findling.cli.progress import showing_progress
from findling.runtime.job import Job
from findling.runtime.parallel.pool import open_pool


@contextmanager
def running(
    output: Path | None, stoppable: bool = True, cluster: str | None = None
) -> Iterator[Job]:
    """A job that shows its progress. If it is `stoppable`, Ctrl-C only asks it to finish up."""
    job = Job()
    with ExitStack() as stack:
        job.pool = stack.enter_context(open_pool(cluster))
        if output or not sys.stdout.isatty():  # A bar would garble rows on the same screen.
            job.progress = stack.enter_context(showing_progress())
        if stoppable:
            stack.enter_context(job.catching_interrupt())
        yield job
