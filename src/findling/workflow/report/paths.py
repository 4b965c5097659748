"""Where a report may go. Commands check this first, without waiting for Matplotlib."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from findling.core.outputs import OutputKind, check_output, has_mark
from findling.errors import FindlingError

_REPORT = OutputKind("a report", partial(has_mark, mark='<p class="brand">Findling</p>'))


def check_report(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """`check_output` for a report."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise FindlingError(f"{path} is no name for a report. End it in .html.")
    check_output(path, _REPORT, overwrite, inputs)
