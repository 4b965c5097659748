"""`findling demo`."""

from findling.cli import options
from findling.cli.progress import showing_progress


def demo(
    *,
    output: options.Output = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn coins from one half of a photograph, and find those in the other half.

    Args:
        output: The folder to write. Default: findling-demo or, failing that, a temporary one.
    """
    options.limit_threads(threads)
    from findling.workflow.demo import default_folder, run_demo

    output = output or default_folder()
    with showing_progress() as progress:
        found = run_demo(output, progress, overwrite)
    print(f"Found {len(found)} coins in the half that was not trained on: {output / 'found.png'}")
