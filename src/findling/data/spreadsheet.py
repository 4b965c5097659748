"""CSV with named columns: a row for each object, or a row of counts for each picture."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from findling.core.outputs import reporting_write_errors
from findling.data.results import Result, shortest, text_output

COLUMNS = ("source", "frame", "label", "score", "x1", "y1", "x2", "y2")


def write(results: Iterable[Result], classes: Sequence[str], path: Path | None) -> None:
    with text_output(path) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(COLUMNS)
        for result in results:
            found, place = result.found, (as_text(str(result.source.path)), result.frame)
            rows = zip(found.labels, shortest(found.scores), shortest(found.boxes), strict=True)
            table.writerows((*place, as_text(label), score, *box) for label, score, box in rows)
            file.flush()


@contextmanager
def counting(classes: Sequence[str], path: Path) -> Iterator[Callable[[Result], None]]:
    """A function that adds a picture's row, with a column for each class, zeros included."""
    with text_output(path) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(("source", "frame", *map(as_text, classes), "total"))

        def add(result: Result) -> None:
            counts = Counter(result.found.labels.tolist())
            place = as_text(str(result.source.path)), result.frame
            with reporting_write_errors(path):
                table.writerow((*place, *(counts[name] for name in classes), counts.total()))

        yield add


def as_text(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell
