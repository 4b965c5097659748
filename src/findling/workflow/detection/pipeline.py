"""Running a model over many pictures and frames: in order, with a few in memory at a time."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from findling.arrays import Pixels
from findling.data.writing.records import Result
from findling.data.writing.spreadsheet import counting
from findling.errors import FindlingError
from findling.media.pictures.writing import save_picture
from findling.media.sources import Source
from findling.media.video.footage import Footage
from findling.runtime.parallel.pool import LOCAL, Pool
from findling.workflow.detection.crops import crop_path, save_crop
from findling.workflow.detection.inputs import Failure, InputFrame
from findling.workflow.detection.journal import Finding, Outcome
from findling.workflow.detection.outputs import DetectOutputs, drawing_path
from findling.workflow.detection.worker import DetectTask, DetectWorker, Sighting
from findling.workflow.model.model import Model

log = logging.getLogger(__name__)


class _Searched(NamedTuple):
    """A frame's drawing comes along, since a video is written in order."""

    shot: InputFrame | Failure
    outcome: Outcome
    drawing: Pixels | None = None


@dataclass
class RunStats:
    """What a run came to.

    Attributes:
        pictures: frames included.
        failures: sources that could not be read, or not whole.
        best: the highest score, even if it fell short of the threshold.
    """

    pictures: int = 0
    objects: int = 0
    failures: int = 0
    best: float = 0.0

    def add(self, outcome: Outcome) -> None:
        if isinstance(outcome, Failure):
            log.error("%s", outcome.message)
            self.failures += 1
        else:
            self.best = max(self.best, outcome.best)
            self.pictures += 1
            self.objects += len(outcome.result.found)

    def check(self) -> None:
        if self.failures and not self.pictures:
            raise FindlingError("No picture could be read, so there are no results.")


def detect_all(
    model: Model,
    shots: Iterable[InputFrame | Failure],
    threshold: float | None,
    destinations: DetectOutputs,
    live: bool = False,
    pool: Pool = LOCAL,
) -> RunStats:
    """Search every shot, and write the results as they come."""
    tally = RunStats()
    with closing(search_all(model, shots, threshold, destinations, tally, live, pool)) as outcomes:
        write_outcomes(outcomes, model.classes, destinations, tally, live)
    return tally


def search_all(
    model: Model,
    shots: Iterable[InputFrame | Failure],
    threshold: float | None,
    destinations: DetectOutputs,
    tally: RunStats,
    live: bool = False,
    pool: Pool = LOCAL,
) -> Generator[Outcome, None, None]:
    """Each shot's outcome, once it is in the `tally` and its drawing and crops are written.

    The drawing of a video is whole only when the next source's first outcome comes.
    `live` shots are taken one at a time, so that none grows old in a queue.
    """
    threshold = model.threshold if threshold is None else threshold
    wanted = bool(destinations.drawings), destinations.heat, bool(destinations.crops)
    pool.share(searcher := DetectWorker(model, threshold, *wanted))
    steps = partial(_order, tally), searcher, partial(_store, destinations)

    def search() -> Generator[_Searched, None, None]:
        # A vast picture has a machine to itself, for its tiles. Several would fill the memory.
        for alone, run in groupby(
            shots, lambda shot: live or (isinstance(shot, InputFrame) and shot.is_vast)
        ):
            yield from pool.relay(run, *steps, alone)

    with closing(search()) as searched:
        for source, run in groupby(searched, lambda one: one.shot.source):
            with ExitStack() as reel:
                write = None
                for shot, outcome, drawing in run:
                    if isinstance(shot, InputFrame) and shot.footage and drawing is not None:
                        write = write or reel.enter_context(
                            _video(destinations, source, shot.footage)
                        )
                        write(drawing, shot.time)
                    tally.add(outcome)
                    yield outcome


def write_outcomes(
    outcomes: Iterable[Outcome],
    classes: tuple[str, ...],
    destinations: DetectOutputs,
    tally: RunStats,
    live: bool = False,
) -> None:
    """The labels and the counts. `tally` has all the outcomes by the time that they end."""
    with ExitStack() as stack:
        path = destinations.counts
        counts = stack.enter_context(counting(classes, path, live)) if path else None

        def results() -> Iterator[Result]:
            for outcome in outcomes:
                if isinstance(outcome, Finding):
                    if counts:
                        counts(outcome.result)
                    yield outcome.result
                elif counts:
                    counts.unreadable(outcome.source, outcome.frame)
            tally.check()  # Raised here, it keeps earlier outputs.

        destinations.labels.write(results(), classes, live)


def _order(tally: RunStats, shot: InputFrame | Failure) -> DetectTask | str:
    if isinstance(shot, Failure):
        return shot.message
    best = tally.best if tally.pictures else None
    return DetectTask(shot.picture, str(shot.source.path), best, shot.rescale)


def _store(
    destinations: DetectOutputs, shot: InputFrame | Failure, seen: Sighting | str
) -> _Searched:
    if isinstance(seen, str):
        return _Searched(shot, Failure(shot.source, shot.frame, seen))
    frame = shot.frame if isinstance(shot, InputFrame) and shot.footage else None
    drawing = None
    if destinations.drawings and seen.drawing is not None:
        if frame is None:
            save_picture(seen.drawing, drawing_path(destinations.drawings, shot.source))
        else:
            drawing = np.asarray(seen.drawing)
    if folder := destinations.crops:
        for number, (crop, label) in enumerate(zip(seen.crops, seen.found.labels, strict=True), 1):
            if crop.size:
                save_crop(crop, crop_path(folder, shot.source, frame, number, label))
    result = Result(shot.source, shot.frame, seen.width, seen.height, seen.found)
    return _Searched(shot, Finding(result, seen.best), drawing)


def _video(
    destinations: DetectOutputs, source: Source, footage: Footage
) -> AbstractContextManager[Callable[[Pixels, float], None]]:
    from findling.media.video.writing import writing_video

    assert destinations.drawings
    return writing_video(drawing_path(destinations.drawings, source), footage.fps)
