"""Checking where a report may go, and writing it. Matplotlib is imported only for the writing."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from findling.core.arguments import PathLike, as_path, check_type
from findling.core.outputs import OutputKind, check_output, has_mark
from findling.errors import FindlingError
from findling.workflow.evaluation.results import Evaluation
from findling.workflow.training.comparison import Comparison

_REPORT = OutputKind("a report", partial(has_mark, mark='<p class="brand">Findling</p>'))


def save_report(
    result: Evaluation | Comparison,
    path: PathLike,
    *,
    name: str = "the model",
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
    check_type("what evaluate or compare returned", Evaluation | Comparison, result=result)
    check_report(path := as_path(path, "report"), overwrite)
    from findling.workflow.report import pages

    if isinstance(result, Comparison):
        pages.report_comparison(path, result)
    else:
        pages.report_evaluation(path, name, result)


def check_report(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """`check_output` for a report."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise FindlingError(f"{path} is no name for a report. End it in .html.")
    check_output(path, _REPORT, overwrite, inputs)
