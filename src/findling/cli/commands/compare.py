"""`findling compare`."""

import logging
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from findling.cli import options
from findling.cli.learning import began, check_outputs, read_training_set
from findling.cli.progress import showing_progress
from findling.cli.tables import aligned

if TYPE_CHECKING:
    from findling.workflow.training.compare import Comparison

log = logging.getLogger(__name__)


def compare(
    data: list[Path],
    /,
    *,
    output: options.Output = None,
    method: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    budget: float | None = None,
    goal: options.Goal = "f1",
    json: options.Json = False,
    report: options.Report = None,
    negatives: options.Negatives = None,
    seed: int = 0,
    split: options.Split = None,
    images: options.Images = None,
    config: options.Config = None,
    assignments: options.Assignments = (),
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train several methods, and rank them on the same held-out pictures.

    Args:
        data: Label files, or folders of labels and pictures.
        output: A model file for the winner.
        method: One to compare. May be repeated. Default: all that are installed.
        budget: The most seconds for them all. Default: for each, what auto would take.
        seed: Picks the held-out pictures, and seeds each method.
    """
    start = began(report)
    options.limit_threads(threads)
    from findling.core.settings import gather
    from findling.runtime.job import Job
    from findling.runtime.parallel.pool import open_pool
    from findling.workflow.training.compare import ComparisonInterrupted, run_comparison
    from findling.workflow.training.outputs import store_model

    check_outputs(output, report, overwrite, [*data, *filter(None, [config])])
    job, settings = Job(seed, began=start, device=device), gather(config, assignments)
    pictures = read_training_set(data, split, images, negatives, output)
    try:
        with open_pool(cluster) as job.pool, showing_progress() as job.progress:
            comparison = run_comparison(pictures, method, budget, settings, job, goal)
    except ComparisonInterrupted as interruption:
        comparison, job.interrupted = interruption.comparison, True
        log.warning("Stopped. Only the methods that had finished are ranked.")
    try:
        if output:
            store_model(comparison.winner, output, job)
    finally:
        print(dumps(comparison.summary(), indent=2) if json else _table(comparison), flush=True)
    if job.interrupted:
        raise KeyboardInterrupt
    if output:
        log.info("Wrote %s.\n%s", output, comparison.winner.verdict)
    if report:
        from findling.report.pages import report_comparison

        report_comparison(report, comparison)


def _table(comparison: "Comparison") -> str:
    from findling.report.tables import COMPARISON_COLUMNS, comparison_cells

    entries = comparison.entries
    rows = [COMPARISON_COLUMNS, *map(comparison_cells, entries)]
    heading = f"Held-out pictures: {comparison.pictures}. Objects: {comparison.objects}."
    return "\n".join([heading, "", *aligned(rows, (entry.remark for entry in entries))])
