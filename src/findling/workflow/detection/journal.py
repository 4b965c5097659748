"""The record of an unfinished `detect`, from which it resumes and its outputs are written.

A line is a checksum and JSON. The first says what the run is, and each other one holds a picture's
result or says that writing the outputs began. Whatever follows a damaged line is done again.
"""

import json
import os
import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from findling.core.detections import Detections
from findling.core.outputs import reporting_write_errors
from findling.errors import FindlingError
from findling.media.sources import Source
from findling.workflow.detection.measurements import Measurements
from findling.workflow.detection.worker import FrameResult

_PLAIN_FIELDS = ("frame", "width", "height", "best_score", "error")


@dataclass
class JournalPosition:
    """How far a journal has come.

    Attributes:
        source, source_results: the name of the last source, and the number of its results.
        source_start, end: where those results lie in the file.
        writing: whether the run began to write its outputs.
    """

    results: int = 0
    source: str | None = None
    source_results: int = 0
    source_start: int = 0
    end: int = 0
    writing: bool = False


class Journal:
    """The results of a run so far. It changes no file until it is opened.

    Attributes:
        path: its file, which for a new journal is settled when it is opened.
        earlier: what each run that left a journal for the same output was.
    """

    _file: BinaryIO

    def __init__(self, path: Path, identity: Mapping[str, str], resume: bool) -> None:
        self.path, self.identity, self.position = path, identity, JournalPosition()
        self._first_path, self.earlier = path, _existing(path)
        if resume and self.earlier:
            self.path = self._path_of_same_run()
            with reporting_write_errors(self.path), self.path.open("rb") as file:
                self._find_position(file)

    def may_have_written(self, outputs: Iterable[Path]) -> bool:
        """Whether those that exist are this run's own, and unchanged since it stopped."""
        if not self.position.writing:
            return False
        stop = self.path.stat().st_mtime_ns
        return all(path.stat().st_mtime_ns <= stop for path in filter(Path.is_file, outputs))

    def forget_last_source(self) -> None:
        """Go back to before the last source, so that it is searched again."""
        self.position.results -= self.position.source_results
        self.position.end, self.position.source_results = self.position.source_start, 0

    @contextmanager
    def open(self) -> Iterator[None]:
        """A context for adding and reading results. A journal with none is deleted after it."""
        with reporting_write_errors(self.path):
            if self.position.end:
                self._file = self.path.open("r+b")
            else:
                self.path, self._file = _create(self._first_path)
        try:
            with reporting_write_errors(self.path):
                self._file.truncate(self._file.seek(self.position.end))
            if not self.position.end:
                self._append(self.identity)
            if self.position.writing:
                self.note_writing()
            yield
        finally:
            with suppress(OSError):  # On a full disk, it fails over the line that was reported.
                self._file.close()
            with suppress(OSError):
                os.utime(self.path)  # The time of the stop, for `may_have_written`.
            if not self.position.results:
                self.path.unlink(missing_ok=True)

    def add(self, result: FrameResult) -> None:
        self._append(_to_record(result))
        self.position.results += 1

    def note_writing(self, writing: bool = True) -> None:
        self._append({"writing": writing})

    def results(self) -> Iterator[FrameResult]:
        self._file.seek(0)
        seen = 0
        for record in islice(_records(self._file), 1, None):
            if "name" in record:
                seen += 1
                yield _from_record(record)
        if seen != self.position.results:
            raise FindlingError(f"Something else wrote to {self.path}. Is another run using it?")

    def remove_all(self, alike_in: str) -> None:
        """Delete this journal, and the output's others that agree in that part of the identity."""
        for path, identity in _existing(self._first_path).items():
            if identity.get(alike_in) == self.identity[alike_in]:
                with suppress(OSError):  # One that cannot be removed is another user's, or in use.
                    path.unlink()

    def _append(self, record: Mapping[str, object]) -> None:
        with reporting_write_errors(self.path):
            self._file.write(_line(record))
            self._file.flush()

    def _path_of_same_run(self) -> Path:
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

    def _find_position(self, file: BinaryIO) -> None:
        records, position = _records(file), self.position
        next(records, None)
        position.end = file.tell()
        for record in records:
            if "name" not in record:
                position.writing = record["writing"]
            else:
                if record["name"] != position.source:
                    position.source, position.source_start = record["name"], position.end
                    position.source_results = 0
                position.results += 1
                position.source_results += 1
            position.end = file.tell()


def _to_record(result: FrameResult) -> dict[str, object]:
    columns = {name: _encoded(column) for name, column in vars(result.found).items() if column.size}
    source = {"path": str(result.source.path), "name": str(result.source.name)}
    record = source | {name: getattr(result, name) for name in _PLAIN_FIELDS} | {"found": columns}
    if result.measured:
        record |= {"measured": _encoded(result.measured.values), "unit": result.measured.unit}
    return record


def _from_record(record: Mapping[str, Any]) -> FrameResult:
    columns = {name: _decoded(*column) for name, column in record["found"].items()}
    source = Source(Path(record["path"]), Path(record["name"]))
    fields = {name: record[name] for name in _PLAIN_FIELDS}
    if "measured" in record:
        fields["measured"] = Measurements(_decoded(*record["measured"]), record["unit"])
    return FrameResult(source, found=Detections(**columns), **fields)


def _encoded(array: NDArray[Any]) -> tuple[str, Sequence[int], str]:
    return array.dtype.str, array.shape, b64encode(array.tobytes()).decode()


def _decoded(dtype: str, shape: Sequence[int], text: str) -> NDArray[Any]:
    return np.frombuffer(b64decode(text), dtype).reshape(shape)


def _create(first: Path) -> tuple[Path, BinaryIO]:
    """A new file at `first`, or else with -2, -3 and so on, so that no other run is harmed."""
    path, numbers = first, count(2)
    while True:
        with suppress(FileExistsError):
            return path, path.open("x+b")
        path = first.with_name(f"{first.name}-{next(numbers)}")


def _existing(first: Path) -> dict[Path, dict[str, Any]]:
    """The first record of each journal that `_create` has made there, the longest journal first."""
    name, found = re.compile(re.escape(first.name) + r"(-\d+)?"), []
    for path in first.parent.glob("*.unfinished*"):
        if name.fullmatch(path.name) and path.is_file():
            with suppress(OSError), path.open("rb") as file:  # Its run may have just ended.
                if record := next(_records(file), None):
                    found.append((-path.stat().st_size, path, record))
    return {path: record for _, path, record in sorted(found)}


def _line(record: Mapping[str, object]) -> bytes:
    text = json.dumps(record).encode() + b"\n"
    return b"%08x %b" % (zlib.crc32(text), text)


def _records(file: BinaryIO) -> Iterator[dict[str, Any]]:
    """The records up to the first damaged line."""
    for stored in file:
        checksum, _, text = stored.partition(b" ")
        if not text or checksum != b"%08x" % zlib.crc32(text):
            return
        yield json.loads(text)
