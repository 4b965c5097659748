"""`findling demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from findling.cli.options import Overwrite, Threads, limit_threads
from findling.cli.progress import showing_progress


def demo(
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn coins from one half of a photograph, and find those in the other half.

    Args:
        output: The folder to write. Default: findling-demo or, failing that, a temporary one.
    """
    limit_threads(threads)
    from findling.workflow.demo import default_folder, run_demo

    output = output or default_folder()
    with showing_progress() as progress:
        found = run_demo(output, progress, overwrite)
    print(f"Found {len(found)} coins in the half that was not trained on: {output / 'found.png'}")
