"""The record of an unfinished `detect`, from which it resumes and its outputs are written.

A line is a checksum and JSON. The first says what the run is, and each other one holds a picture's
outcome or says that writing the outputs began. Whatever follows a damaged line is done again.
"""

import os
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from findling.core.detections import Detections
from findling.core.outputs import reporting_write_errors
from findling.data.writing.records import Result
from findling.errors import FindlingError
from findling.media.sources import Source
from findling.workflow.detection import journal_files
from findling.workflow.detection.inputs import Failure


class Finding(NamedTuple):
    """`best` is the highest score seen, even if it fell short."""

    result: Result
    best: float


Outcome: TypeAlias = Finding | Failure


@dataclass
class Bookmark:
    """How far a journal has come.

    Attributes:
        source, shots: the name of the last source, and the number of its outcomes.
        source_start, end: where those outcomes lie in the file.
        published: whether the run began to write its outputs.
    """

    outcomes: int = 0
    source: str | None = None
    shots: int = 0
    source_start: int = 0
    end: int = 0
    published: bool = False


class Journal:
    """It changes no file until it is `kept`.

    Attributes:
        path: its file, which for a new journal is settled when it is `kept`.
        earlier: what each run that left a journal for the same output was.
    """

    _file: BinaryIO

    def __init__(self, path: Path, identity: Mapping[str, str], resume: bool) -> None:
        self.path, self.identity, self.mark = path, identity, Bookmark()
        self._first_path, self.earlier = path, journal_files.existing(path)
        if resume and self.earlier:
            self.path = self._of_same_run()
            with reporting_write_errors(self.path), self.path.open("rb") as file:
                self._find_mark(file)

    def may_have_written(self, outputs: Iterable[Path]) -> bool:
        """Whether those that exist are this run's own, and unchanged since it stopped."""
        if not self.mark.published:
            return False
        stop = self.path.stat().st_mtime_ns
        return all(path.stat().st_mtime_ns <= stop for path in filter(Path.is_file, outputs))

    def forget_last_source(self) -> None:
        self.mark.outcomes -= self.mark.shots
        self.mark.end, self.mark.shots = self.mark.source_start, 0

    @contextmanager
    def kept(self) -> Iterator[None]:
        with reporting_write_errors(self.path):
            if self.mark.end:
                self._file = self.path.open("r+b")
            else:
                self.path, self._file = journal_files.create(self._first_path)
        try:
            with reporting_write_errors(self.path):
                self._file.truncate(self._file.seek(self.mark.end))
            if not self.mark.end:
                self._append(self.identity)
            if self.mark.published:
                self.note_publishing()
            yield
        finally:
            with suppress(OSError):  # On a full disk, it fails over the line that was reported.
                self._file.close()
            with suppress(OSError):
                os.utime(self.path)  # The time of the stop, for `may_have_written`.
            if not self.mark.outcomes:
                self.path.unlink(missing_ok=True)

    def add(self, outcome: Outcome) -> None:
        self._append(_record(outcome))
        self.mark.outcomes += 1

    def note_publishing(self, published: bool = True) -> None:
        self._append({"published": published})

    def outcomes(self) -> Iterator[Outcome]:
        self._file.seek(0)
        count = 0
        for record in islice(journal_files.records(self._file), 1, None):
            if "name" in record:
                count += 1
                yield _outcome(record)
        if count != self.mark.outcomes:
            raise FindlingError(f"Something else wrote to {self.path}. Is another run using it?")

    def remove_all(self, alike_in: str) -> None:
        """This journal, and the output's others that agree with it in that part of the identity."""
        for path, identity in journal_files.existing(self._first_path).items():
            if identity.get(alike_in) == self.identity[alike_in]:
                with suppress(OSError):  # One that cannot be removed is another user's, or in use.
                    path.unlink()

    def _append(self, record: Mapping[str, object]) -> None:
        with reporting_write_errors(self.path):
            self._file.write(journal_files.line(record))
            self._file.flush()

    def _of_same_run(self) -> Path:
        changes = {
            path: [name for name, value in self.identity.items() if identity.get(name) != value]
            for path, identity in self.earlier.items()
        }
        path = min(changes, key=lambda path: len(changes[path]))
        if changes[path]:
            raise FindlingError(
                f"Cannot resume from {path}: the {changes[path][0]} changed since it was written. "
                "Undo the change, or start afresh without --resume."
            )
        return path

    def _find_mark(self, file: BinaryIO) -> None:
        records, mark = journal_files.records(file), self.mark
        next(records, None)
        mark.end = file.tell()
        for record in records:
            if "name" not in record:
                mark.published = record["published"]
            else:
                if record["name"] != mark.source:
                    mark.source, mark.shots, mark.source_start = record["name"], 0, mark.end
                mark.outcomes += 1
                mark.shots += 1
            mark.end = file.tell()


def _record(outcome: Outcome) -> dict[str, object]:
    place = outcome if isinstance(outcome, Failure) else outcome.result
    record = {"path": str(place.source.path), "name": str(place.source.name), "frame": place.frame}
    if isinstance(outcome, Failure):
        return record | {"failure": outcome.message}
    result, best = outcome
    columns = {
        name: (column.dtype.str, column.shape, b64encode(column.tobytes()).decode())
        for name, column in vars(result.found).items()
        if column.size
    }
    return record | {"size": (result.width, result.height), "best": best, "found": columns}


def _outcome(record: Mapping[str, Any]) -> Outcome:
    source = Source(Path(record["path"]), Path(record["name"]))
    if "failure" in record:
        return Failure(source, record["frame"], record["failure"])
    columns = {
        name: np.frombuffer(b64decode(text), dtype).reshape(shape)
        for name, (dtype, shape, text) in record["found"].items()
    }
    width, height = record["size"]
    result = Result(source, record["frame"], width, height, Detections(**columns))
    return Finding(result, record["best"])
