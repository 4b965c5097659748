"""Running a model over many pictures and frames: in order, with a few in memory at a time."""

import logging
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from findling.core.arrays import Pixels
from findling.core.boxes import clip
from findling.core.detections import Detections
from findling.core.errors import FindlingError
from findling.core.outputs import save_picture
from findling.data.results import Result
from findling.data.spreadsheet import counting
from findling.media.pictures import Picture, as_pixels
from findling.media.sources import Source
from findling.media.video import Footage, is_footage
from findling.runtime.job import Job
from findling.runtime.threads import parallel_map
from findling.workflow.destinations import Destinations, crop_path, drawing_path
from findling.workflow.model import Model
from findling.workflow.playback import Span, Turn, play

log = logging.getLogger(__name__)


class Shot(NamedTuple):
    """One picture to search. If it is given as a path, a worker thread decodes it."""

    source: Source
    frame: int
    pixels: Picture
    footage: Footage | None = None
    time: float = 0.0


class _Finding(NamedTuple):
    """A searched shot. A frame's drawing comes along, since a video is written in order."""

    shot: Shot
    result: Result
    drawing: Pixels | None


@dataclass
class Tally:
    """`pictures` includes frames; `failures` are sources that could not be read, or not whole."""

    pictures: int = 0
    objects: int = 0
    failures: int = 0


def shots_of(
    sources: Sequence[Source], span: Span, job: Job
) -> Generator[Shot | FindlingError, None, None]:
    """Each picture and frame, until the job is interrupted. A failure takes its turn with them."""
    for number, source in enumerate(sources):
        if job.interrupted:
            return
        if not is_footage(source.path):
            job.report("Detecting", number / len(sources))
            yield Shot(source, 0, source.path)
            continue
        try:
            footage = Footage(source.path, span.fps)
            named = source._replace(path=Path(footage.name))
            for frame in play(footage, span, job, Turn(number, len(sources))):
                yield Shot(named, frame.index, frame.pixels, footage, frame.time)
        except FindlingError as error:
            yield error


def detect_all(
    model: Model,
    shots: Iterable[Shot | FindlingError],
    threshold: float | None,
    destinations: Destinations,
    live: bool = False,
) -> Tally:
    """Search every shot and write the results. One that cannot be read is logged and counted.

    `live` shots are taken one at a time, so that none grows old in a queue.
    """
    tally = Tally()
    with ExitStack() as stack:
        counts = destinations.counts
        add_counts = stack.enter_context(counting(model.classes, counts)) if counts else None
        search = partial(_search, model, threshold, destinations)
        outcomes: Iterator[_Finding | FindlingError] = map(search, shots)
        if not live:
            outcomes = stack.enter_context(closing(parallel_map(search, shots)))
        reel = stack.enter_context(ExitStack())

        def results() -> Iterator[Result]:
            on_reel = None
            for outcome in outcomes:
                if isinstance(outcome, FindlingError):
                    log.error("%s", outcome)
                    tally.failures += 1
                    continue
                shot, result, drawing = outcome
                tally.pictures += 1
                tally.objects += len(result.found)
                if add_counts:
                    add_counts(result)
                if shot.footage and drawing is not None:
                    if shot.footage is not on_reel:
                        reel.close()
                        on_reel = shot.footage
                        write = reel.enter_context(_video(destinations, shot.source, on_reel))
                    write(drawing, shot.time)
                yield result
            if tally.failures and not tally.pictures:  # Raised here, it keeps earlier outputs.
                raise FindlingError("No picture could be read, so there are no results.")

        destinations.labels.write(results(), model.classes)
    return tally


def _search(
    model: Model, threshold: float | None, destinations: Destinations, shot: Shot | FindlingError
) -> _Finding | FindlingError:
    if isinstance(shot, FindlingError):
        return shot
    try:
        pixels = as_pixels(shot.pixels)
    except FindlingError as error:
        return error
    try:
        found = model.detect(pixels, threshold)
    except FindlingError as error:
        return FindlingError(f"{shot.source.path}: {error}")
    except MemoryError:
        return FindlingError(f"{shot.source.path} is too large for the memory. Shrink it.")
    drawing = None
    if destinations.drawings:
        from findling.drawing.overlay import draw_detections

        image = draw_detections(pixels, found, model.classes)
        if shot.footage:
            drawing = np.asarray(image)
        else:
            save_picture(image, drawing_path(destinations.drawings, shot.source))
    if destinations.crops:
        _save_crops(pixels, found, shot, destinations.crops)
    result = Result(shot.source, shot.frame, pixels.shape[1], pixels.shape[0], found)
    return _Finding(shot, result, drawing)


def _video(
    destinations: Destinations, source: Source, footage: Footage
) -> AbstractContextManager[Callable[[Pixels, float], None]]:
    from findling.media.video_writer import writing_video

    assert destinations.drawings
    return writing_video(drawing_path(destinations.drawings, source), footage.fps)


def _save_crops(pixels: Pixels, found: Detections, shot: Shot, folder: Path) -> None:
    boxes = clip(found.boxes, pixels.shape[1], pixels.shape[0])
    frame = shot.frame if shot.footage else None
    for number, ((x1, y1, x2, y2), label) in enumerate(zip(boxes, found.labels, strict=True), 1):
        crop = pixels[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)]
        if crop.size:
            save_picture(
                Image.fromarray(crop), crop_path(folder, shot.source, frame, number, label)
            )
