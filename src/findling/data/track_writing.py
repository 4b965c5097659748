"""Writing tracks frame by frame, as Findling's CSV or as MOTChallenge text."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from findling.core.boxes import sizes
from findling.core.outputs import reporting_write_errors
from findling.data.results import text_output
from findling.data.spreadsheet import as_text
from findling.data.tracks import Tracks

COLUMNS = ("frame", "time", "id", "label", "score", "x1", "y1", "x2", "y2", "lost")
SUFFIXES = {"csv": ".csv", "mot": ".txt"}

WriteFrame = Callable[[Tracks, float, str], None]
"""Takes one frame's tracks, its time, and the name of its source."""


@contextmanager
def writing_tracks(
    path: Path | None, kind: str, name_sources: bool = False
) -> Iterator[WriteFrame]:
    """To a file, or else to standard output. `name_sources` adds a last column to a CSV."""
    with text_output(path) as file:
        table = csv.writer(file, lineterminator="\n")
        header = [COLUMNS + ("source",) * name_sources] if kind == "csv" else []

        def write(tracks: Tracks, time: float, source: str) -> None:
            extra = (as_text(source),) * name_sources
            rows = _csv_rows(tracks, time) if kind == "csv" else _motchallenge_rows(tracks)
            with reporting_write_errors(path) if path else nullcontext():
                # The header waits for the first frame, so a run that cannot start prints nothing.
                table.writerows([*header, *(row + extra for row in rows)])
                header.clear()
                file.flush()

        yield write


def _csv_rows(tracks: Tracks, time: float) -> Iterator[tuple[object, ...]]:
    for n, box in enumerate(tracks.boxes.round(3).tolist()):
        who = tracks.ids[n], as_text(tracks.labels[n]), round(float(tracks.scores[n]), 4)
        yield tracks.frames[n], round(time, 6), *who, *box, int(tracks.lost[n])


def _motchallenge_rows(tracks: Tracks) -> Iterator[tuple[object, ...]]:
    seen = tracks[~tracks.lost]
    corners, extents = (seen.boxes[:, :2] + 1).round(3), sizes(seen.boxes).round(3)
    for n, score in enumerate(seen.scores.round(4).clip(min=1e-4)):  # 0 would mean "ignore".
        yield seen.frames[n] + 1, seen.ids[n], *corners[n], *extents[n], score, -1, -1, -1
