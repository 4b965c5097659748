"""Running a model over many pictures: in order, with a few in memory at a time."""

import logging
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from findling.core.arrays import Pixels
from findling.core.boxes import clip
from findling.core.detections import Detections
from findling.core.errors import FindlingError
from findling.core.outputs import replacing
from findling.data.results import Result
from findling.data.spreadsheet import counting
from findling.media.pictures import Picture, as_pixels
from findling.media.sources import Source
from findling.runtime.threads import parallel_map
from findling.workflow.destinations import Destinations, crop_path
from findling.workflow.model import Model

log = logging.getLogger(__name__)

_JPEG_QUALITY = 92


class Shot(NamedTuple):
    """One picture to search. If it is given as a path, a worker thread decodes it."""

    source: Source
    frame: int
    pixels: Picture


@dataclass
class Tally:
    pictures: int = 0
    objects: int = 0
    failures: int = 0


def shots_of(sources: Iterable[Source]) -> Iterator[Shot]:
    return (Shot(source, 0, source.path) for source in sources)


def detect_all(
    model: Model, shots: Iterable[Shot], threshold: float | None, destinations: Destinations
) -> Tally:
    """Search every shot and write the results. One that cannot be read is logged and counted."""
    tally = Tally()
    with ExitStack() as stack:
        counts = destinations.counts
        add_counts = stack.enter_context(counting(model.classes, counts)) if counts else None
        outcomes = stack.enter_context(closing(_outcomes(model, shots, threshold, destinations)))

        def results() -> Iterator[Result]:
            for outcome in outcomes:
                if isinstance(outcome, FindlingError):
                    log.error("%s", outcome)
                    tally.failures += 1
                    continue
                tally.pictures += 1
                tally.objects += len(outcome.found)
                if add_counts:
                    add_counts(outcome)
                yield outcome
            if tally.failures and not tally.pictures:  # Raised here, it keeps earlier outputs.
                raise FindlingError("No picture could be read, so there are no results.")

        destinations.labels.write(results(), model.classes)
    return tally


def _outcomes(
    model: Model, shots: Iterable[Shot], threshold: float | None, destinations: Destinations
) -> Generator[Result | FindlingError, None, None]:
    """Several shots share the pool between them. A lone one leaves it to the detector."""
    rest = iter(shots)
    first = list(islice(rest, 2))
    search = partial(_search, model, threshold, destinations)
    yield from parallel_map(search, chain(first, rest)) if len(first) > 1 else map(search, first)


def _search(
    model: Model, threshold: float | None, destinations: Destinations, shot: Shot
) -> Result | FindlingError:
    try:
        pixels = as_pixels(shot.pixels)
    except FindlingError as error:
        return error
    try:
        found = model.detect(pixels, threshold)
    except MemoryError:
        return FindlingError(f"{shot.source.path} is too large for the memory. Shrink it.")
    if drawing := destinations.drawing_of(shot.source):
        from findling.drawing.overlay import draw_detections

        _save(draw_detections(pixels, found, model.classes), drawing)
    if destinations.crops:
        _save_crops(pixels, found, shot.source, destinations.crops)
    return Result(shot.source, shot.frame, pixels.shape[1], pixels.shape[0], found)


def _save_crops(pixels: Pixels, found: Detections, source: Source, folder: Path) -> None:
    boxes = clip(found.boxes, pixels.shape[1], pixels.shape[0])
    for number, ((x1, y1, x2, y2), label) in enumerate(zip(boxes, found.labels, strict=True), 1):
        crop = pixels[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)]
        if crop.size:
            _save(Image.fromarray(crop), crop_path(folder, source, number, label))


def _save(image: Image.Image, path: Path) -> None:
    with replacing(path) as draft:
        image.save(draft, quality=_JPEG_QUALITY)
