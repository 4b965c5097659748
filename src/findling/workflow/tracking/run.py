"""Tracking through each of several sources, and writing all that comes of it."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

from findling.core.outputs import keep_earlier
from findling.data.tracks.writing import WriteFrame, writing_tracks
from findling.data.writing.records import text_output
from findling.drawing.trails import TrailPainter
from findling.errors import FindlingError
from findling.media.addresses import is_camera
from findling.media.sources import Source
from findling.media.video.footage import Footage
from findling.media.video.writing import writing_video
from findling.metrics.counting import Counts
from findling.runtime.job import Job
from findling.workflow.detection.outputs import drawing_path
from findling.workflow.tracking.api import TrackRequest
from findling.workflow.tracking.loop import Step
from findling.workflow.tracking.outputs import TrackOutputs
from findling.workflow.tracking.summary import Summarizer, Summary
from findling.workflow.video.span import SourcePosition, Span, play

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrackRun:
    """Each source is tracked by itself, and its ids start from 1."""

    quarry: TrackRequest
    span: Span
    destinations: TrackOutputs
    job: Job

    def over(self, sources: Sequence[Source]) -> list[Summary]:
        """Among several sources, one that fails is noted and the rest go on."""
        if len(sources) > 1 and (self.quarry.detections or self.quarry.truth):
            raise FindlingError(
                f"--detections and --truth are of one video, and there are {len(sources)}. "
                "Track them one at a time."
            )
        out, summaries = self.destinations, []
        live = is_camera(sources[-1].path)  # Cameras come last.
        one_file = writing_tracks(out.rows, out.format, len(sources) > 1, live)
        with nullcontext() if out.is_folder else one_file as shared:
            for number, source in enumerate(sources):
                try:
                    summaries.append(
                        self._track(source, SourcePosition(number, len(sources)), shared)
                    )
                except FindlingError as error:
                    if len(sources) == 1:
                        raise
                    summaries.append(Summary(str(source.name), failure=str(error)))
                if self.job.interrupted:
                    keep_earlier(out.rows, out.summary)
                    break
            if not any(summary.frames for summary in summaries):  # This keeps earlier outputs.
                raise FindlingError(f"No source could be tracked. {summaries[0].failure}")
        if out.summary:
            with text_output(out.summary) as file:
                print(json.dumps([asdict(summary) for summary in summaries], indent=2), file=file)
        return summaries

    def _track(self, source: Source, turn: SourcePosition, write: WriteFrame | None) -> Summary:
        out, footage = self.destinations, Footage(source.path, self.span.fps)
        summarizer = Summarizer(footage.name, self.quarry)
        counts = summarizer.counts
        with ExitStack() as stack:
            steps = self.quarry.follow(footage, play(footage, self.span, self.job, turn))
            stack.enter_context(closing(steps))
            rows = out.rows_of(source)
            video = out.drawings and drawing_path(out.drawings, source, played=True)
            write = write or stack.enter_context(
                writing_tracks(rows, out.format, live=footage.is_live)
            )
            draw = video and stack.enter_context(self._overlay(video, footage, counts))
            for step in _until_failure(steps, summarizer.summary):
                summarizer.add(step)
                write(step.tracks, step.time, footage)
                if draw:
                    draw(step)
            if self.job.interrupted:
                keep_earlier(rows, video)
        return summarizer.finish()

    @contextmanager
    def _overlay(
        self, path: Path, footage: Footage, counts: Counts
    ) -> Iterator[Callable[[Step], None]]:
        """Frames that hindsight has let go are decoded again, which keeps memory flat."""
        painter = TrailPainter()
        again = footage.frames(self.span.start, self.span.end)
        with closing(again), writing_video(path, footage.fps) as write:

            def draw(step: Step) -> None:
                pixels = next(again).pixels if step.pixels is None else step.pixels
                write(painter.draw(pixels, step.tracks, step.time, counts), step.time)

            yield draw


def _until_failure(steps: Iterator[Step], summary: Summary) -> Iterator[Step]:
    """Once there are results, a failure only ends them, so that they are kept."""
    try:
        yield from steps
    except FindlingError as error:
        if not summary.frames:
            raise
        summary.failure = str(error)
