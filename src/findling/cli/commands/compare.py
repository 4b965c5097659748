"""`findling compare`."""

import logging
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from findling.cli import options
from findling.cli.learning import budget_start, settings_for
from findling.cli.progress import showing_progress
from findling.cli.tables import aligned

if TYPE_CHECKING:
    from findling.workflow.training.comparison import Comparison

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
    classes: options.Classes = (),
    rename: options.Rename = (),
    config: options.Config = None,
    assignments: options.Assignments = (),
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train several methods, and rank them on the same validation pictures.

    Args:
        data: Label files, or folders of labels and pictures.
        output: A model file for the winner.
        method: One to compare. May be repeated. Default: all that are installed.
        budget: The most seconds for them all. Default: for each, what auto would take.
        seed: Picks the validation pictures, and seeds each method.
    """
    started = budget_start()
    options.limit_threads(threads)
    from findling.workflow.training import compare as workflow

    settings = settings_for(workflow.compare, config, assignments, output, report)
    try:
        with showing_progress() as progress:
            comparison = workflow.compare(
                data,
                method,
                budget,
                seed,
                output=output,
                report=report,
                goal=goal,
                device=device,
                split=split,
                images=images,
                classes=classes,
                rename=rename,
                negatives=negatives,
                progress=progress,
                cluster=cluster,
                overwrite=overwrite,
                started=started,
                **settings,
            )
    except (workflow.ComparisonInterrupted, workflow.ComparisonOutputError) as stop:
        print(_text(stop.comparison, json), flush=True)
        raise
    print(_text(comparison, json), flush=True)
    if output:
        log.info("Wrote %s.\n%s", output, comparison.winner.verdict)


def _text(comparison: "Comparison", json: bool) -> str:
    from findling.workflow.training.comparison import COLUMNS

    if json:
        return dumps(comparison.summary(), indent=2)
    entries = comparison.entries
    rows = [COLUMNS, *(entry.cells for entry in entries)]
    heading = f"Validation pictures: {comparison.pictures}. Objects: {comparison.objects}."
    return "\n".join([heading, "", *aligned(rows, (entry.remark for entry in entries))])
