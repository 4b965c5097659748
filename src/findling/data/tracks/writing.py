"""Writing tracks frame by frame, as Findling's CSV or as MOTChallenge text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from findling.core.boxes import sizes
from findling.data.tracks.record import Tracks
from findling.data.writing.spreadsheet import as_text, writing_table
from findling.media.video.footage import Footage

COLUMNS = ("frame", "time", "id", "label", "score", "x1", "y1", "x2", "y2", "lost")
SUFFIXES = {"csv": ".csv", "mot": ".txt"}

WriteFrame = Callable[[Tracks, float, Footage], None]
"""Takes one frame's tracks, its time, and its footage."""


@contextmanager
def writing_tracks(
    path: Path | None, format_name: str, name_sources: bool = False, live: bool = False
) -> Iterator[WriteFrame]:
    """Gives a writer to a file, or to standard output. `name_sources` adds a column to a CSV."""
    header = COLUMNS + ("source",) * name_sources if format_name == "csv" else ()
    with writing_table(path, header, live) as table:

        def write(tracks: Tracks, time: float, footage: Footage) -> None:
            extra = (as_text(footage.name),) * name_sources
            is_csv = format_name == "csv"
            rows = _csv_rows(tracks, time) if is_csv else _mot_rows(tracks, footage.stretch)
            table.write(row + extra for row in rows)

        yield write


def _csv_rows(tracks: Tracks, time: float) -> Iterator[tuple[object, ...]]:
    for n, box in enumerate(tracks.boxes.round(3).tolist()):
        identity = tracks.ids[n], as_text(tracks.labels[n]), round(float(tracks.scores[n]), 4)
        yield tracks.frames[n], round(time, 6), *identity, *box, int(tracks.lost[n])


def _mot_rows(tracks: Tracks, stretch: tuple[float, float]) -> Iterator[tuple[object, ...]]:
    """MOTChallenge rows, in the video's stored pixels, as other programs count them."""
    seen = tracks[~tracks.lost]
    boxes = seen.boxes / (*stretch, *stretch)
    corners, extents = (boxes[:, :2] + 1).round(3), sizes(boxes).round(3)
    for n, score in enumerate(seen.scores.round(4).clip(min=1e-4)):  # 0 would mean "ignore".
        yield seen.frames[n] + 1, seen.ids[n], *corners[n], *extents[n], score, -1, -1, -1
