"""CSV with named columns: a row for each object, or a row of counts for each picture."""

import csv
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from findling.core.outputs import is_stream, reporting_write_errors
from findling.data.writing.records import Result, shortest, text_output
from findling.media.sources import Source

COLUMNS = ("source", "frame", "label", "score", "x1", "y1", "x2", "y2")
_SECONDS_BETWEEN_SYNCS = 1.0

Row = Iterable[object]


class CsvWriter:
    """A CSV file that is being written. Rows that are `queued` wait for the next `write`."""

    def __init__(self, file: TextIO, path: Path | None, live: bool) -> None:
        self.queued: list[Row] = []
        self._file, self._path, self._csv = file, path, csv.writer(file, lineterminator="\n")
        self._syncs, self._next_sync = live and path is not None and not is_stream(path), 0.0

    def write(self, rows: Iterable[Row] = ()) -> None:
        with reporting_write_errors(self._path) if self._path else nullcontext():
            self._csv.writerows([*self.queued, *rows])
            self.queued.clear()
            self._file.flush()
            if self._syncs and time.monotonic() >= self._next_sync:
                os.fsync(self._file.fileno())
                self._next_sync = time.monotonic() + _SECONDS_BETWEEN_SYNCS


@contextmanager
def writing_table(path: Path | None, header: Sequence[str], live: bool) -> Iterator[CsvWriter]:
    """To a file, or else to standard output. A `live` file keeps its rows through a power cut.

    The header waits for the first result, so that a run which cannot start leaves nothing.
    """
    with text_output(path, live) as file:
        table = CsvWriter(file, path, live)
        table.queued += [header] if header else []
        yield table
        table.write()


def write(results: Iterable[Result], path: Path | None, live: bool = False) -> None:
    with writing_table(path, COLUMNS, live) as table:
        for result in results:
            found, place = result.found, (as_text(str(result.source.path)), result.frame)
            rows = zip(found.labels, shortest(found.scores), shortest(found.boxes), strict=True)
            table.write((*place, as_text(label), score, *box) for label, score, box in rows)


@dataclass(frozen=True)
class CountRows:
    """Adds a row for each picture, with a column for each class, zeros included."""

    classes: Sequence[str]
    table: CsvWriter

    def __call__(self, result: Result) -> None:
        counts = Counter(result.found.labels.tolist())
        cells = *(counts[name] for name in self.classes), counts.total()
        self.table.write([(as_text(str(result.source.path)), result.frame, *cells)])

    def unreadable(self, source: Source, frame: int = 0) -> None:
        """The counts stay empty, since zeros would say that nothing is there."""
        blanks = [""] * len(self.classes)
        self.table.queued.append((as_text(str(source.path)), frame, *blanks, "unreadable"))


@contextmanager
def counting(classes: Sequence[str], path: Path, live: bool = False) -> Iterator[CountRows]:
    with writing_table(path, ("source", "frame", *map(as_text, classes), "total"), live) as table:
        yield CountRows(classes, table)


def as_text(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell
