"""Reports from Python."""

import os
from pathlib import Path

from findling.errors import FindlingError
from findling.workflow.evaluation.results import Evaluation, EvaluationDetails
from findling.workflow.report import pages
from findling.workflow.report.paths import check_report
from findling.workflow.training.comparison import Comparison


def save_report(
    result: Evaluation | Comparison,
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the HTML page that `--report` gives, with curves and pictures of the worst mistakes.

    Args:
        result: what `evaluate` or `compare` returned. Its pictures must still be in place.
        path: a file that ends in `.html`. An earlier report there is replaced.
        name: what the page of an evaluation calls the model.
        overwrite: whether to replace a file of any other kind too.

    Examples:
        >>> result = findling.evaluate("cells.findling", "test.json")
        >>> findling.save_report(result, "report.html")
    """
    check_report(path := Path(path), overwrite)
    if isinstance(result, Comparison):
        pages.report_comparison(path, result)
    elif details := EvaluationDetails.of(result):
        pages.report_evaluation(path, name or f"the {details.model.method} model", details)
    else:
        raise FindlingError(
            "A report needs the very object that evaluate or compare returned, and not a copy."
        )
