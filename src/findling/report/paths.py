"""Where a report may go. Commands check this first, without waiting for Matplotlib."""

from collections.abc import Iterable
from pathlib import Path

from findling.core.errors import FindlingError
from findling.core.outputs import check_writable


def check_report(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Its suffix keeps a report from taking the place of labels or a picture."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise FindlingError(f"{path} is no name for a report. End it in .html.")
    check_writable(path, inputs)
