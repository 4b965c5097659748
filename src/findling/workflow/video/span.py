"""Playing a span of some footage for a job, which hears of the progress and may call a halt."""

import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from findling.errors import FindlingError
from findling.media.video.footage import Footage
from findling.media.video.frames import Frames, check_frame_rate
from findling.runtime.job import Job

_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]?\d(?!\d)))?(\d+[.,]?\d*|[.,]\d+) ?s?")


@dataclass(frozen=True)
class Span:
    """From `start` up to `end`, in seconds. `fps` replaces the footage's own times."""

    start: float = 0.0
    end: float | None = None
    fps: float | None = None

    @staticmethod
    def of(start: str | float | None, end: str | float | None, fps: float | None) -> "Span":
        """A time is seconds, or text such as `12.5`, `1:05` or `1:02:03.5`."""
        if fps is not None:
            check_frame_rate(fps)
        return Span(_seconds(start or 0), None if end is None else _seconds(end), fps)


class SourcePosition(NamedTuple):
    """Which of a job's sources this is, counted from 0, and how many it has."""

    number: int = 0
    total: int = 1


def play(footage: Footage, span: Span, job: Job, turn: SourcePosition) -> Frames:
    """The span's frames. It ends early, and quietly, once the job is interrupted."""
    end = min(filter(None, [span.end, footage.duration]), default=0)
    name = footage.name if footage.is_live else Path(footage.name).name or footage.name
    with closing(footage.frames(span.start, span.end)) as frames:
        for frame in frames:
            share = (
                min((frame.time - span.start) / (end - span.start), 1) if end > span.start else 0
            )
            job.report(f"{name}, frame {frame.index}", (turn.number + max(share, 0)) / turn.total)
            yield frame
            if job.interrupted:
                return


def _seconds(time: str | float) -> float:
    if not isinstance(time, str):
        return float(time)
    if not (parts := _TIME.fullmatch(time.strip())):
        raise FindlingError(f"{time!r} is not a time. Give seconds as in 12.5, or as in 1:05.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
