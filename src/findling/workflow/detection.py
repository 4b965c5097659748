"""Running a model over many pictures and frames: in order, with a few in memory at a time."""

import logging
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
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
from findling.media.sources import Source
from findling.media.video import Footage
from findling.runtime.threads import parallel_map
from findling.workflow.destinations import Destinations, crop_path, drawing_path
from findling.workflow.model import Model
from findling.workflow.shots import Failure, Shot, is_vast

log = logging.getLogger(__name__)


class _Finding(NamedTuple):
    """A searched shot. A frame's drawing comes along, since a video is written in order."""

    shot: Shot
    result: Result
    drawing: Pixels | None
    best: float


@dataclass
class Tally:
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


def detect_all(
    model: Model,
    shots: Iterable[Shot | Failure],
    threshold: float | None,
    destinations: Destinations,
    live: bool = False,
) -> Tally:
    """Search every shot and write the results. One that cannot be read is logged and counted.

    `live` shots are taken one at a time, so that none grows old in a queue.
    """
    tally = Tally()
    threshold = model.threshold if threshold is None else threshold
    search = partial(_search, model, threshold, destinations, tally)

    def search_all() -> Generator[_Finding | Failure, None, None]:
        # A vast picture has the pool to itself, for its tiles. Several would fill the memory.
        for alone, run in groupby(shots, lambda shot: live or is_vast(shot)):
            yield from (map if alone else parallel_map)(search, run)

    with ExitStack() as stack:
        path = destinations.counts
        counts = stack.enter_context(counting(model.classes, path)) if path else None
        outcomes = stack.enter_context(closing(search_all()))
        reel = stack.enter_context(ExitStack())

        def results() -> Iterator[Result]:
            on_reel = None
            for outcome in outcomes:
                if isinstance(outcome, Failure):
                    log.error("%s", outcome.message)
                    tally.failures += 1
                    if counts:
                        counts.unreadable(outcome.source, outcome.frame)
                    continue
                shot, result, drawing, best = outcome
                tally.best = max(tally.best, best)
                tally.pictures += 1
                tally.objects += len(result.found)
                if counts:
                    counts(result)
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
    model: Model, threshold: float, destinations: Destinations, tally: Tally, shot: Shot | Failure
) -> _Finding | Failure:
    if isinstance(shot, Failure):
        return shot
    culprit = ""
    try:
        pixels = model.read(shot.picture)
        culprit = f"{shot.source.path}: "
        ranked = _with_best_miss(model, pixels, threshold, tally)
    except FindlingError as error:
        return Failure(shot.source, shot.frame, f"{culprit}{error}")
    except MemoryError:
        message = f"{shot.source.path} is too large for the memory. Shrink it."
        return Failure(shot.source, shot.frame, message)
    found, drawing = ranked.at_least(threshold), None
    if destinations.drawings:
        from findling.drawing.overlay import draw_detections, tint

        ground = tint(pixels, model.heat(shot.picture)) if destinations.heat else pixels
        image = draw_detections(ground, found, model.classes)
        if shot.footage:
            drawing = np.asarray(image)
        else:
            save_picture(image, drawing_path(destinations.drawings, shot.source))
    if destinations.crops:
        _save_crops(pixels, found, shot, destinations.crops)
    result = Result(shot.source, shot.frame, pixels.shape[1], pixels.shape[0], found)
    return _Finding(shot, result, drawing, float(ranked.scores.max(initial=0)))


def _with_best_miss(model: Model, pixels: Pixels, threshold: float, tally: Tally) -> Detections:
    """Until an object has passed, also those that beat the best score so far.

    Low scores take time, so a run first looks for them when a picture has come up empty.
    """
    if tally.pictures:
        return model.search(pixels, min(tally.best, threshold))
    found = model.search(pixels, threshold)
    return found if len(found) or not threshold else model.search(pixels, 0)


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
