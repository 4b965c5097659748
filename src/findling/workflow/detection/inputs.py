"""The pictures and frames of many sources, as one stream."""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

from findling.errors import FindlingError
from findling.media.addresses import is_camera
from findling.media.pictures.loading import Picture
from findling.media.sources import Source
from findling.media.video.footage import Footage, is_footage
from findling.media.video.frames import BrokenFootageError
from findling.runtime.job import Job
from findling.workflow.model.model import Model
from findling.workflow.scaling.selection import ScaleSelector, size_of, thinned
from findling.workflow.scaling.training_sizes import Rescale
from findling.workflow.video.span import SourcePosition, Span, play

_VAST_PIXELS = 30e6


class InputFrame(NamedTuple):
    """One picture to search. If it is given as a path, a worker thread decodes it."""

    source: Source
    frame: int
    picture: Picture
    footage: Footage | None = None
    time: float = 0.0
    rescale: Rescale | None = None
    is_vast: bool = False


class Failure(NamedTuple):
    source: Source
    frame: int
    message: str


def input_frames(
    model: Model, sources: Sequence[Source], span: Span, job: Job, first: int = 0
) -> Generator[InputFrame | Failure, None, None]:
    """Each picture and frame from the `first` source on, until the job is interrupted.

    A failure takes its turn with them.
    """
    scales = ScaleSelector(model, [path for path, _ in thinned(sources) if not is_camera(path)])
    for number in range(first, len(sources)):
        if job.interrupted:
            return
        if not is_footage((source := sources[number]).path):
            job.report("Detecting", number / len(sources))
            yield _with_scale(InputFrame(source, 0, source.path), scales)
            continue
        try:
            footage, own_scales = Footage(source.path, span.fps), ScaleSelector(model)
            for frame in play(footage, span, job, SourcePosition(number, len(sources))):
                shot = InputFrame(source, frame.index, frame.picture, footage, frame.time)
                yield _with_scale(shot, own_scales)
        except FindlingError as error:
            index = error.index if isinstance(error, BrokenFootageError) else 0
            yield Failure(source, index, str(error))


def _with_scale(shot: InputFrame, scales: ScaleSelector) -> InputFrame:
    size = size_of(shot.picture)
    is_vast = size is not None and math.prod(size) > _VAST_PIXELS
    return shot._replace(rescale=scales.select(shot.picture, size), is_vast=is_vast)
